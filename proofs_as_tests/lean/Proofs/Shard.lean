import Model.Additions

/-! The ranks' parts of a batch. -/

namespace Shard

/-- In rank order, the parts are the batch's rows, each once. -/
theorem parts_flatten {worldSize : Nat} (h : 0 < worldSize) (size : Nat) :
    ((List.range worldSize).map fun rank => part ⟨rank, worldSize⟩ size).flatten
      = List.range size := by
  have first (ranks : Nat) :
      ((List.range ranks).map fun rank => part ⟨rank, worldSize⟩ size).flatten
        = List.range (ranks * (size / worldSize) + min ranks (size % worldSize)) := by
    induction ranks with
    | zero => simp
    | succ ranks ih =>
      rw [List.range_succ, List.map_append, List.flatten_append, ih, List.map_singleton,
        List.flatten_singleton, part, List.range'_eq_map_range, ← List.range_add, Nat.succ_mul]
      congr 1
      grind
  rw [first, Nat.min_eq_right (Nat.le_of_lt (Nat.mod_lt size h)), Nat.div_add_mod]

/-- Any two parts differ in length by at most one. -/
theorem parts_balanced (worldSize size rank other : Nat) :
    (part ⟨rank, worldSize⟩ size).length ≤ (part ⟨other, worldSize⟩ size).length + 1 := by
  simp only [part, List.length_range']
  grind

end Shard
