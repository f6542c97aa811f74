/-!
TorchLean's `Dataset` and `DataLoader`, written anew under its names and in its order.
Read this beside `result.py`, `lcg.py`, `dataset.py` and `loader.py`.
-/

variable {α β : Type}

/-- A value, or a message that says why there is none. -/
abbrev Result (α : Type) := Except String α

def tagError (tag message : String) : String := s!"{tag}: {message}"

/-- An immutable sequence of samples. -/
structure Dataset (α : Type) where
  data : Array α

namespace Dataset

def ofList (xs : List α) : Dataset α := ⟨xs.toArray⟩

def toList (ds : Dataset α) : List α := ds.data.toList

def size (ds : Dataset α) : Nat := ds.data.size

def isEmpty (ds : Dataset α) : Bool := ds.size == 0

def get? (ds : Dataset α) (i : Nat) : Option α := ds.data[i]?

def map (f : α → β) (ds : Dataset α) : Dataset β := ⟨ds.data.map f⟩

def append (ds other : Dataset α) : Dataset α := ⟨ds.data ++ other.data⟩

/-- The first `n` samples, and the rest. -/
def splitAt (n : Nat) (ds : Dataset α) : Dataset α × Dataset α :=
  (ofList (ds.toList.take n), ofList (ds.toList.drop n))

/-- One step of the generator. -/
def lcgNext (s : Nat) : Nat := (1103515245 * s + 12345) % 2 ^ 31

/-- The last state, and each element keyed by one more step. -/
def shufflePairs (seed : Nat) (xs : List α) : Nat × Array (Nat × α) :=
  xs.foldl (init := (seed, #[])) fun (state, pairs) x =>
    let key := lcgNext state
    (key, pairs.push (key, x))

/-- The last state, and the samples by ascending key. -/
def shuffle (seed : Nat) (ds : Dataset α) : Nat × Dataset α :=
  let (state, pairs) := shufflePairs seed ds.toList
  let byKey := pairs.toList.mergeSort fun p q => p.1 ≤ q.1
  (state, ofList (byKey.map (·.2)))

/-- Consecutive runs of `n`. The last may be short. -/
def chunks (n : Nat) (xs : List α) : List (List α) :=
  if n = 0 ∨ xs.length = 0 then [] else xs.take n :: chunks n (xs.drop n)
termination_by xs.length
decreasing_by rw [List.length_drop]; omega

def batches (tag : String) (batchSize : Nat) (ds : Dataset α) : Result (List (List α)) :=
  if batchSize = 0 then .error (tagError tag "batchSize must be > 0")
  else if ds.isEmpty then .error (tagError tag "empty dataset")
  else .ok (chunks batchSize ds.toList)

def batchesArray (tag : String) (batchSize : Nat) (ds : Dataset α) :
    Result (List (Array α)) := do
  let batches ← ds.batches tag batchSize
  return batches.map List.toArray

end Dataset

/-- A dataset and how to batch it. -/
structure DataLoader (α : Type) where
  dataset : Dataset α
  batchSize : Nat
  shuffle : Bool := false
  seed : Nat := 0
  dropLast : Bool := false

namespace DataLoader

/-- How `epoch` begins: the next seed and the shuffled dataset, if asked for. -/
def nextLoader (dl : DataLoader α) : DataLoader α :=
  if dl.shuffle then
    let (seed, dataset) := dl.dataset.shuffle dl.seed
    { dl with seed, dataset }
  else dl

/-- The next loader, and this epoch's batches. -/
def epoch (tag : String) (dl : DataLoader α) : Result (DataLoader α × List (List α)) := do
  let next := dl.nextLoader
  let batches ← next.dataset.batches tag dl.batchSize
  return (next, if dl.dropLast then batches.filter (·.length = dl.batchSize) else batches)

def epochArray (tag : String) (dl : DataLoader α) :
    Result (DataLoader α × List (Array α)) := do
  let (next, batches) ← dl.epoch tag
  return (next, batches.map List.toArray)

/-- `epoch`, with each batch collated, up to an error. -/
def epochCollate (tag : String) (dl : DataLoader α) (collate : List α → Result β) :
    Result (DataLoader α × List β) := do
  let (next, batches) ← dl.epoch tag
  return (next, ← batches.mapM collate)

end DataLoader
