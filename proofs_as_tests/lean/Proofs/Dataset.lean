import Proofs.Generator

/-! The laws of `Dataset`. The first three are those that TorchLean proves. -/

namespace Dataset

variable {α β γ : Type}

theorem toList_ofList (xs : List α) : (ofList xs).toList = xs := rfl

theorem size_ofList (xs : List α) : (ofList xs).size = xs.length := rfl

theorem isEmpty_ofList_cons (x : α) (xs : List α) : (ofList (x :: xs)).isEmpty = false := rfl

theorem size_map (f : α → β) (ds : Dataset α) : (ds.map f).size = ds.size := Array.size_map

theorem map_map (f : α → β) (g : β → γ) (ds : Dataset α) :
    (ds.map f).map g = ds.map (g ∘ f) := by
  simp [map]

theorem append_splitAt (n : Nat) (ds : Dataset α) :
    (ds.splitAt n).1.append (ds.splitAt n).2 = ds := by
  simp only [splitAt, append, ofList, toList, List.append_toArray, List.take_append_drop]

/-! ## Shuffling -/

theorem shuffle_perm (seed : Nat) (ds : Dataset α) : (ds.shuffle seed).2.toList.Perm ds.toList := by
  simp only [shuffle, shufflePairs_eq, toList_ofList]
  refine ((List.mergeSort_perm ..).map _).trans (.of_eq ?_)
  apply List.ext_getElem <;> simp

theorem size_shuffle (seed : Nat) (ds : Dataset α) : (ds.shuffle seed).2.size = ds.size :=
  (shuffle_perm seed ds).length_eq

/-- Up to `2 ^ 31` samples, any sort by key gives the order of `shuffle`, stable or not. -/
theorem shuffle_eq_any_sort (seed : Nat) {ds : Dataset α} (h : ds.size ≤ 2 ^ 31)
    {sorted : List (Nat × α)} (perm : sorted.Perm (shufflePairs seed ds.toList).2.toList)
    (ascending : sorted.Pairwise fun p q => p.1 ≤ q.1) :
    (ds.shuffle seed).2.toList = sorted.map (·.2) := by
  have distinct := keys_distinct seed (xs := ds.toList) h
  simp only [shuffle, toList_ofList]
  generalize (shufflePairs seed ds.toList).2.toList = pairs at *
  have merged := List.pairwise_mergeSort (le := fun p q : Nat × α => p.1 ≤ q.1)
    (by grind) (by grind) pairs
  have strict {ps : List (Nat × α)} (perm : ps.Perm pairs) (le : ps.Pairwise (·.1 ≤ ·.1)) :
      ps.Pairwise (·.1 < ·.1) :=
    (le.and (perm.symm.pairwise distinct Ne.symm)).imp (by omega)
  congr 1
  exact List.Perm.eq_of_pairwise (by omega)
    (strict (List.mergeSort_perm ..) (merged.imp of_decide_eq_true)) (strict perm ascending)
    ((List.mergeSort_perm ..).trans perm.symm)

/-! ## Batching -/

variable {tag : String} {n : Nat} {ds : Dataset α} {bs : List (List α)}

/-- `batches` fails on its two conditions, checked in this order, and on no other. -/
theorem batches_error_iff (message : String) :
    ds.batches tag n = .error message ↔
      n = 0 ∧ message = tagError tag "batchSize must be > 0" ∨
      n ≠ 0 ∧ ds.size = 0 ∧ message = tagError tag "empty dataset" := by
  grind [batches, isEmpty]

private theorem batches_ok (h : ds.batches tag n = .ok bs) :
    0 < n ∧ bs = chunks n ds.toList := by
  grind [batches]

theorem batches_nonempty (h : ds.batches tag n = .ok bs) : ∀ batch ∈ bs, batch ≠ [] := by
  obtain ⟨-, rfl⟩ := batches_ok h
  generalize ds.toList = xs
  fun_induction chunks n xs <;> simp_all

theorem batches_length_le (h : ds.batches tag n = .ok bs) : ∀ batch ∈ bs, batch.length ≤ n := by
  obtain ⟨-, rfl⟩ := batches_ok h
  generalize ds.toList = xs
  fun_induction chunks n xs <;> grind

theorem batches_full_but_last (h : ds.batches tag n = .ok bs) :
    ∀ batch ∈ bs.dropLast, batch.length = n := by
  obtain ⟨-, rfl⟩ := batches_ok h
  generalize ds.toList = xs
  fun_induction chunks n xs with
  | case1 => simp
  | case2 xs _ ih =>
    by_cases last : xs.length ≤ n
    · simp [List.drop_eq_nil_of_le last, chunks]
    · cases rest : chunks n (xs.drop n) <;> grind

theorem batches_flatten (h : ds.batches tag n = .ok bs) : bs.flatten = ds.toList := by
  obtain ⟨positive, rfl⟩ := batches_ok h
  generalize ds.toList = xs
  fun_induction chunks n xs <;> simp_all [Nat.ne_of_gt positive]

/-- There are `size / n` batches, rounded up. -/
theorem batches_count (h : ds.batches tag n = .ok bs) : bs.length = (ds.size + n - 1) / n := by
  obtain ⟨positive, rfl⟩ := batches_ok h
  rw [size, ← Array.length_toList, ← toList]
  generalize ds.toList = xs
  fun_induction chunks n xs with
  | case1 => exact (Nat.div_eq_of_lt (by omega)).symm
  | case2 xs _ ih =>
    rw [List.length_cons, ih, List.length_drop,
      Nat.div_eq_sub_div (a := xs.length + n - 1) positive (by omega)]
    by_cases last : xs.length ≤ n
    · rw [Nat.div_eq_of_lt (by omega), Nat.div_eq_of_lt (by omega)]
    · congr 2; omega

/-- The full batches are the first `size / n`, rounded down. -/
theorem batches_filter_full (h : ds.batches tag n = .ok bs) :
    bs.filter (·.length = n) = bs.take (ds.size / n) := by
  obtain ⟨positive, rfl⟩ := batches_ok h
  rw [size, ← Array.length_toList, ← toList]
  generalize ds.toList = xs
  fun_induction chunks n xs with
  | case1 => simp
  | case2 xs _ ih =>
    by_cases short : xs.length < n
    · simp [List.drop_eq_nil_of_le (Nat.le_of_lt short), chunks, Nat.div_eq_of_lt short]; omega
    · rw [Nat.div_eq_sub_div positive (by omega), List.filter_cons_of_pos (by simp; omega), ih]
      simp

end Dataset
