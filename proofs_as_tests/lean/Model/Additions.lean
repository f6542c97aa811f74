import Model.Port

/-! What the Python adds to TorchLean: the generator's jump, shards, and runs. -/

variable {α : Type}

namespace Dataset

/-- The state after `steps` steps, taken one by one. -/
def lcgAfter (seed : Nat) : (steps : Nat) → Nat
  | 0 => seed
  | steps + 1 => lcgNext (lcgAfter seed steps)

/-- `lcg_jump`: that state, by the closed form of the geometric series. -/
def lcgJump (seed steps : Nat) : Nat :=
  let scale := 1103515245 ^ steps % (1103515244 * 2 ^ 31)
  (scale * seed + (scale - 1) / 1103515244 * 12345) % 2 ^ 31

end Dataset

/-- Rank `rank` of `worldSize`. -/
structure Shard where
  rank : Nat
  worldSize : Nat

/-- `Shard.part`: this rank's rows of a batch of `size`. The first ranks take the odd ones. -/
def Shard.part (shard : Shard) (size : Nat) : List Nat :=
  let each := size / shard.worldSize
  let extra := size % shard.worldSize
  let start := shard.rank * each + min shard.rank extra
  List.range' start (each + if shard.rank < extra then 1 else 0)

namespace DataLoader

/-- `num_batches`: how many batches an epoch has. -/
def numBatches (dl : DataLoader α) : Nat :=
  if dl.dropLast then dl.dataset.size / dl.batchSize
  else (dl.dataset.size + dl.batchSize - 1) / dl.batchSize

/-- `Run`, with no sampler: the loader after `epochs` epochs, and the batch of every step. -/
def run (tag : String) (dl : DataLoader α) :
    (epochs : Nat) → Result (DataLoader α × List (List α))
  | 0 => return (dl, [])
  | epochs + 1 => do
    let (next, first) ← dl.epoch tag
    let (last, rest) ← next.run tag epochs
    return (last, first ++ rest)

/-- `Run.resume`: the batches from `step` on, given by the loader of that step's epoch. -/
def resume (tag : String) (dl : DataLoader α) (epochs step : Nat) : Result (List (List α)) := do
  let done := step / dl.numBatches
  let (there, _) ← dl.run tag done
  let (_, batches) ← there.run tag (epochs - done)
  return batches.drop (step % dl.numBatches)

end DataLoader
