import Lean.Data.Json
import Lean.Elab.Deriving.FromToJson
import Model.Additions

/-!
Runs programs on the model, for the tests that hold the Python to it. Each line of input is
a program: a JSON list of operations on one loader, which starts empty. Each line of output
lists their answers. `against_lean/port.py` does the same with the Python.
-/

open Lean (FromJson ToJson Json fromJson? toJson)

inductive Operation where
  | ofList (xs : List Int)
  | ofRange (n : Nat)
  | configure (batchSize : Nat) (shuffle : Bool) (seed : Nat) (dropLast : Bool)
  | loader
  | size
  | isEmpty
  | get (i : Nat)
  | map (scale shift : Int)
  | append (xs : List Int)
  | splitAt (n : Nat) (keepFirst : Bool)
  | lcgNext
  | lcgJump (steps : Nat)
  | shufflePairs (seed : Nat)
  | shuffle (seed : Nat)
  | batches (tag : String)
  | batchesArray (tag : String)
  | epoch (tag : String)
  | epochArray (tag : String)
  | epochCollate (tag : String) (modulus : Nat)
  | numBatches
  | part (rank worldSize : Nat)
  | resume (epochs step : Nat)
  deriving FromJson

instance {α : Type} [ToJson α] : ToJson (Result α) where
  toJson
    | .ok value => .mkObj [("ok", toJson value)]
    | .error message => .mkObj [("error", message)]

/-- The collate of the conformance vectors. -/
def sumUnlessMultiple (modulus : Nat) (batch : List Int) : Result Int :=
  if batch.sum % modulus = 0 then .error s!"bad sum {batch.sum}" else .ok batch.sum

/-- The loader after an operation, and the operation's answer. -/
def perform (dl : DataLoader Int) : Operation → DataLoader Int × Json
  | .ofList xs => ({ dl with dataset := .ofList xs }, .null)
  | .ofRange n => ({ dl with dataset := .ofList ((List.range n).map Int.ofNat) }, .null)
  | .configure batchSize shuffle seed dropLast =>
    ({ dl with batchSize, shuffle, seed, dropLast }, .null)
  | .loader =>
    (dl, json% { dataset: $(dl.dataset.toList), batchSize: $(dl.batchSize),
      shuffle: $(dl.shuffle), seed: $(dl.seed), dropLast: $(dl.dropLast) })
  | .size => (dl, toJson dl.dataset.size)
  | .isEmpty => (dl, toJson dl.dataset.isEmpty)
  | .get i => (dl, toJson (dl.dataset.get? i))
  | .map scale shift => ({ dl with dataset := dl.dataset.map (scale * · + shift) }, .null)
  | .append xs => ({ dl with dataset := dl.dataset.append (.ofList xs) }, .null)
  | .splitAt n keepFirst =>
    let (first, rest) := dl.dataset.splitAt n
    ({ dl with dataset := if keepFirst then first else rest }, toJson (first.toList, rest.toList))
  | .lcgNext => ({ dl with seed := Dataset.lcgNext dl.seed }, .null)
  | .lcgJump steps => ({ dl with seed := Dataset.lcgJump dl.seed steps }, .null)
  | .shufflePairs seed => (dl, toJson (Dataset.shufflePairs seed dl.dataset.toList))
  | .shuffle seed =>
    let (seed, dataset) := dl.dataset.shuffle seed
    ({ dl with seed, dataset }, .null)
  | .batches tag => (dl, toJson (dl.dataset.batches tag dl.batchSize))
  | .batchesArray tag => (dl, toJson (dl.dataset.batchesArray tag dl.batchSize))
  | .epoch tag => advance (dl.epoch tag)
  | .epochArray tag => advance (dl.epochArray tag)
  | .epochCollate tag modulus => advance (dl.epochCollate tag (sumUnlessMultiple modulus))
  | .numBatches => (dl, toJson dl.numBatches)
  | .part rank worldSize => (dl, toJson (Shard.part ⟨rank, worldSize⟩ dl.dataset.size))
  | .resume epochs step =>  -- The Python has no `Run` of a loader that gives no batches.
    (dl, if dl.numBatches = 0 then .null else toJson (dl.resume "run" epochs step))
where
  advance {β : Type} [ToJson β] (epoch : Result (DataLoader Int × β)) :=
    ((epoch.map (·.1)).toOption.getD dl, toJson (epoch.map (·.2)))

def answers (program : List Operation) : Array Json := Id.run do
  let mut dl : DataLoader Int := { dataset := .ofList [], batchSize := 0 }
  let mut answers := #[]
  for operation in program do
    let (next, answer) := perform dl operation
    dl := next
    answers := answers.push answer
  return answers

def main : IO Unit := do
  let input ← IO.getStdin
  let output ← IO.getStdout
  repeat
    let line ← input.getLine
    if line.isEmpty then break
    let program ← IO.ofExcept (Json.parse line >>= fromJson?)
    output.putStrLn (toJson (answers program)).compress
    output.flush
