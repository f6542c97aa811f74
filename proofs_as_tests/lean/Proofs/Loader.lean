import Proofs.Dataset

/-! The laws of `DataLoader`, and of a run of its epochs. -/

namespace DataLoader

open Dataset

variable {α β : Type} {tag : String} {dl next : DataLoader α} {bs : List (List α)}

private theorem bind_ok {x : Result α} {f : α → Result β} {b : β} :
    (x >>= f) = .ok b ↔ ∃ a, x = .ok a ∧ f a = .ok b := by
  cases x <;> simp [bind, Except.bind]

private theorem epoch_ok (h : dl.epoch tag = .ok (next, bs)) :
    next = dl.nextLoader ∧ ∃ all, next.dataset.batches tag dl.batchSize = .ok all ∧
      bs = if dl.dropLast then all.filter (·.length = dl.batchSize) else all := by
  obtain ⟨all, cut, same⟩ := bind_ok.mp h
  cases same
  exact ⟨rfl, all, cut, rfl⟩

/-- `epoch` fails just as `batches` does on the loader's dataset. -/
theorem epoch_error_iff (message : String) :
    dl.epoch tag = .error message ↔ dl.dataset.batches tag dl.batchSize = .error message := by
  have size : dl.nextLoader.dataset.size = dl.dataset.size := by
    unfold nextLoader; split <;> simp [size_shuffle]
  rw [batches_error_iff, ← size, ← batches_error_iff, epoch]
  cases dl.nextLoader.dataset.batches tag dl.batchSize <;> simp [Functor.map, Except.map]

/-- The next loader holds the same samples, those of a dropped batch included. -/
theorem epoch_keeps_samples (h : dl.epoch tag = .ok (next, bs)) :
    next.dataset.toList.Perm dl.dataset.toList := by
  rw [(epoch_ok h).1, nextLoader]
  split
  · exact shuffle_perm ..
  · exact .refl _

theorem epoch_keeps_settings (h : dl.epoch tag = .ok (next, bs)) :
    next.batchSize = dl.batchSize ∧ next.shuffle = dl.shuffle ∧ next.dropLast = dl.dropLast := by
  rw [(epoch_ok h).1, nextLoader]
  split <;> simp

/-- Without `dropLast`, the batches are all of the next loader's samples, in its order. -/
theorem epoch_flatten (h : dl.epoch tag = .ok (next, bs)) (keep : dl.dropLast = false) :
    bs.flatten = next.dataset.toList := by
  obtain ⟨-, all, cut, rfl⟩ := epoch_ok h
  simpa [keep] using batches_flatten cut

private theorem size_next (h : dl.epoch tag = .ok (next, bs)) :
    next.dataset.size = dl.dataset.size := (epoch_keeps_samples h).length_eq

theorem epoch_count (h : dl.epoch tag = .ok (next, bs)) : bs.length = dl.numBatches := by
  obtain ⟨-, all, cut, rfl⟩ := epoch_ok h
  have positive : 0 < dl.batchSize := by grind [batches]
  rw [numBatches, ← size_next h]
  split
  · rw [batches_filter_full cut, List.length_take, batches_count cut]
    exact Nat.min_eq_left (Nat.div_le_div_right (by omega))
  · exact batches_count cut

/-- With `dropLast`, every batch is full, and fewer than one batch of samples is left out. -/
theorem epoch_dropLast (h : dl.epoch tag = .ok (next, bs)) (drop : dl.dropLast = true) :
    (∀ batch ∈ bs, batch.length = dl.batchSize) ∧
      ∃ left, bs.flatten ++ left = next.dataset.toList ∧ left.length < dl.batchSize := by
  obtain ⟨-, all, cut, kept⟩ := epoch_ok h
  rw [if_pos drop] at kept
  have full : ∀ batch ∈ bs, batch.length = dl.batchSize := by simp [kept]
  obtain ⟨left, joined⟩ : ∃ left, bs.flatten ++ left = next.dataset.toList :=
    ⟨(all.drop (next.dataset.size / dl.batchSize)).flatten, by
      rw [kept, batches_filter_full cut, ← List.flatten_append, List.take_append_drop,
        batches_flatten cut]⟩
  refine ⟨full, left, joined, ?_⟩
  have total : (bs.flatten ++ left).length = dl.dataset.size := joined ▸ size_next h
  rw [List.length_append, List.length_flatten, List.map_eq_replicate_iff.mpr full,
    List.sum_replicate_nat, epoch_count h, numBatches, if_pos drop] at total
  have := Nat.div_add_mod' dl.dataset.size dl.batchSize
  have := Nat.mod_lt dl.dataset.size (show 0 < dl.batchSize by grind [batches])
  omega

/-! ## Collating -/

/-- With a collate that succeeds on every batch, `epochCollate` maps it over `epoch`. -/
theorem epochCollate_ok (h : dl.epoch tag = .ok (next, bs)) {collate : List α → Result β}
    {f : List α → β} (good : ∀ batch ∈ bs, collate batch = .ok (f batch)) :
    dl.epochCollate tag collate = .ok (next, bs.map f) := by
  have all : bs.mapM collate = .ok (bs.map f) := by
    clear h
    induction bs <;> simp_all [bind, Except.bind, pure, Except.pure]
  simp [epochCollate, h, all, bind, Except.bind, pure, Except.pure]

/-- The first error comes back as it is, whatever the collate makes of later batches. -/
theorem epochCollate_first_error {before after : List (List α)} {bad : List α}
    (h : dl.epoch tag = .ok (next, before ++ bad :: after)) {collate : List α → Result β}
    (good : ∀ batch ∈ before, ∃ value, collate batch = .ok value)
    {message : String} (fails : collate bad = .error message) :
    dl.epochCollate tag collate = .error message := by
  have first : (before ++ bad :: after).mapM collate = .error message := by
    clear h
    induction before with
    | nil => rw [List.nil_append, List.mapM_cons, fails]; rfl
    | cons batch before ih =>
      obtain ⟨⟨value, head⟩, tail⟩ := List.forall_mem_cons.mp good
      rw [List.cons_append, List.mapM_cons, head, ih tail]; rfl
  simp only [epochCollate, h, first, bind, Except.bind]

/-! ## Runs -/

/-- A run split between two epochs, and resumed from the loader there, is the whole run. -/
theorem run_add (dl : DataLoader α) (m n : Nat) :
    dl.run tag (m + n) = do
      let (there, before) ← dl.run tag m
      let (last, after) ← there.run tag n
      return (last, before ++ after) := by
  induction m generalizing dl with
  | zero => simp [run]
  | succ m ih => rw [Nat.add_right_comm]; simp [run, ih]

theorem run_count {epochs : Nat} {last : DataLoader α} (h : dl.run tag epochs = .ok (last, bs)) :
    bs.length = epochs * dl.numBatches := by
  induction epochs generalizing dl last bs with
  | zero => cases h; simp
  | succ epochs ih =>
    obtain ⟨⟨next, first⟩, epoch, h⟩ := bind_ok.mp h
    obtain ⟨⟨last, rest⟩, later, h⟩ := bind_ok.mp h
    cases h
    have same : next.numBatches = dl.numBatches := by
      simp [numBatches, size_next epoch, epoch_keeps_settings epoch]
    rw [List.length_append, ih later, epoch_count epoch, same, Nat.succ_mul, Nat.add_comm]

/-- A run split at any step, and resumed from the loader there, is the whole run. -/
theorem run_resume {epochs step : Nat} {last : DataLoader α}
    (h : dl.run tag epochs = .ok (last, bs)) (within : step ≤ bs.length) :
    ∃ rest, dl.resume tag epochs step = .ok rest ∧ bs.take step ++ rest = bs := by
  refine ⟨bs.drop step, ?_, List.take_append_drop ..⟩
  have done : step / dl.numBatches ≤ epochs :=
    Nat.div_le_of_le_mul (by rwa [Nat.mul_comm, ← run_count h])
  rw [← Nat.add_sub_cancel' done, run_add] at h
  obtain ⟨⟨there, before⟩, earlier, h⟩ := bind_ok.mp h
  obtain ⟨⟨last, after⟩, later, h⟩ := bind_ok.mp h
  cases h
  have split : before.length + step % dl.numBatches = step := by
    rw [run_count earlier, Nat.div_add_mod']
  simp only [resume, earlier, later, bind, Except.bind]
  rw [← List.drop_length_add_append (l₁ := before), split]
  rfl

end DataLoader
