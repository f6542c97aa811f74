import Model.Additions

/-! The generator has full period, in its low bits too, so its keys are distinct. -/

namespace Dataset

variable {α : Type}

/-- `1 + a + ... + a ^ (n - 1)`, where `a` is the multiplier. -/
private def geom : Nat → Nat
  | 0 => 0
  | n + 1 => 1103515245 * geom n + 1

private theorem pow_eq_geom (n : Nat) : 1103515245 ^ n = 1103515244 * geom n + 1 := by
  induction n with
  | zero => rfl
  | succ n ih => rw [Nat.pow_succ, geom]; omega

private theorem geom_parity (n : Nat) : geom n % 2 = n % 2 := by
  induction n with
  | zero => rfl
  | succ n ih => rw [geom]; omega

/-- Twice the terms give twice an odd multiple of the sum, as the multiplier is 1 modulo 4. -/
private theorem geom_double (n : Nat) :
    geom (2 * n) = 2 * (geom n * (551757622 * geom n + 1)) := by
  induction n with
  | zero => rfl
  | succ n ih => rw [Nat.mul_succ, geom, geom, geom, ih]; grind

private theorem dvd_mul_odd {k m odd : Nat} (h : odd % 2 = 1) :
    2 ^ k ∣ m * odd ↔ 2 ^ k ∣ m := by
  have coprime : Nat.Coprime 2 odd := by rw [Nat.Coprime, Nat.gcd_rec, h]; rfl
  exact ⟨(coprime.pow_left k).dvd_of_dvd_mul_right, (Nat.dvd_mul_right_of_dvd · odd)⟩

/-- The central step: a power of two divides the sum just if it divides the number of terms. -/
private theorem dvd_geom (k n : Nat) : 2 ^ k ∣ geom n ↔ 2 ^ k ∣ n := by
  induction k generalizing n with
  | zero => simp
  | succ k ih =>
    rw [Nat.pow_succ']
    by_cases even : 2 ∣ n
    · obtain ⟨half, rfl⟩ := even
      rw [geom_double, Nat.mul_dvd_mul_iff_left (by decide), Nat.mul_dvd_mul_iff_left (by decide),
        dvd_mul_odd (by omega), ih]
    · have := geom_parity n
      constructor <;> intro h <;> have := Nat.dvd_trans (Nat.dvd_mul_right ..) h <;> omega

private theorem lcgAfter_eq_geom (seed n : Nat) :
    lcgAfter seed n % 2 ^ 31 = (seed + geom n * (1103515244 * seed + 12345)) % 2 ^ 31 := by
  induction n with
  | zero => simp [lcgAfter, geom]
  | succ n ih =>
    rw [lcgAfter, lcgNext, Nat.mod_mod, Nat.add_mod, Nat.mul_mod, ih, ← Nat.mul_mod,
      ← Nat.add_mod, geom]
    congr 1
    grind

private theorem lcgAfter_add (seed m n : Nat) :
    lcgAfter seed (m + n) = lcgAfter (lcgAfter seed m) n := by
  induction n with
  | zero => rfl
  | succ n ih => rw [← Nat.add_assoc, lcgAfter, lcgAfter, ih]

private theorem lcgAfter_succ_mod (seed n : Nat) :
    lcgAfter seed (n + 1) % 2 ^ 31 = lcgAfter seed (n + 1) := Nat.mod_mod ..

/-- The low `k` bits of the state come back after the multiples of `2 ^ k` steps, and no others. -/
theorem lcg_low_bits_period (seed steps : Nat) {k : Nat} (hk : k ≤ 31) :
    lcgAfter seed steps % 2 ^ k = seed % 2 ^ k ↔ 2 ^ k ∣ steps := by
  have low := fun n => Nat.mod_mod_of_dvd n (Nat.pow_dvd_pow 2 hk)
  rw [← low, lcgAfter_eq_geom, low, ← dvd_geom,
    ← dvd_mul_odd (odd := 1103515244 * seed + 12345) (by omega)]
  generalize geom steps * _ = moved
  constructor
  · intro same
    simpa [Nat.dvd_iff_mod_eq_zero] using Nat.sub_mod_eq_zero_of_mod_eq same
  · rintro ⟨turns, rfl⟩
    exact Nat.add_mul_mod_self_left ..

/-- A state comes back after the multiples of `2 ^ 31` steps, and no others. -/
theorem lcg_full_period {seed : Nat} (h : seed < 2 ^ 31) (steps : Nat) :
    lcgAfter seed steps = seed ↔ 2 ^ 31 ∣ steps := by
  rw [← lcg_low_bits_period seed steps (Nat.le_refl 31), Nat.mod_eq_of_lt h]
  cases steps with
  | zero => rw [lcgAfter, Nat.mod_eq_of_lt h]
  | succ n => rw [lcgAfter_succ_mod]

/-- The closed form gives the state. With no steps it would reduce the seed. -/
theorem lcgJump_eq_lcgAfter (seed : Nat) {steps : Nat} (h : 0 < steps) :
    lcgJump seed steps = lcgAfter seed steps := by
  obtain ⟨n, rfl⟩ := Nat.exists_eq_add_one.mpr h
  rw [← lcgAfter_succ_mod, lcgAfter_eq_geom, lcgJump, pow_eq_geom]
  generalize geom (n + 1) = sum
  have scale : (1103515244 * sum + 1) % (1103515244 * 2 ^ 31)
      = 1103515244 * (sum % 2 ^ 31) + 1 := by omega
  rw [scale, Nat.add_sub_cancel, Nat.mul_div_cancel_left _ (by decide), Nat.add_mod seed,
    ← Nat.mod_mul_mod, ← Nat.add_mod]
  congr 1
  grind

/-- Element `i` has the state after `i + 1` steps as its key. -/
theorem shufflePairs_eq (seed : Nat) (xs : List α) :
    shufflePairs seed xs
      = (lcgAfter seed xs.length, (xs.mapIdx fun i x => (lcgAfter seed (i + 1), x)).toArray) := by
  rw [← xs.reverse_reverse]
  induction xs.reverse with
  | nil => rfl
  | cons x xs ih =>
    rw [shufflePairs] at ih
    rw [shufflePairs, List.reverse_cons, List.foldl_append, ih]
    simp [lcgAfter]

/-- Up to `2 ^ k` consecutive keys differ in their low `k` bits. The radix sort relies on it. -/
theorem low_bits_distinct (seed : Nat) {xs : List α} {k : Nat} (hk : k ≤ 31)
    (h : xs.length ≤ 2 ^ k) :
    (shufflePairs seed xs).2.toList.Pairwise fun p q => p.1 % 2 ^ k ≠ q.1 % 2 ^ k := by
  simp only [shufflePairs_eq, List.pairwise_iff_getElem, List.length_mapIdx, List.getElem_mapIdx]
  intro i j _ _ _ same
  rw [show j + 1 = i + 1 + (j - i) by omega, lcgAfter_add seed (i + 1)] at same
  have := Nat.le_of_dvd (by omega) ((lcg_low_bits_period _ _ hk).mp same.symm)
  omega

/-- Up to `2 ^ 31` consecutive keys are distinct. -/
theorem keys_distinct (seed : Nat) {xs : List α} (h : xs.length ≤ 2 ^ 31) :
    (shufflePairs seed xs).2.toList.Pairwise fun p q => p.1 ≠ q.1 :=
  (low_bits_distinct seed (Nat.le_refl 31) h).imp fun differ same => differ (by rw [same])

end Dataset
