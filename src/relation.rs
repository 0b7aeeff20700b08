//! Relations over the events `0..size`, as bit matrices. A set is the identity on its members.

use smallvec::{SmallVec, smallvec};

/// A square bit matrix, row by row.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Relation {
    size: usize,
    stride: usize,
    words: SmallVec<[u64; 16]>,
}

impl Clone for Relation {
    fn clone(&self) -> Self {
        Self { words: SmallVec::from_slice(&self.words), ..*self }
    }
}

/// The positions of the set bits of a row.
struct Ones<'a> {
    rest: &'a [u64],
    word: u64,
    base: usize,
}

impl Iterator for Ones<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        while self.word == 0 {
            (self.word, self.rest) = self.rest.split_first().map(|(&word, rest)| (word, rest))?;
            self.base += 64;
        }
        let bit = self.word.trailing_zeros() as usize;
        self.word &= self.word - 1;
        Some(self.base + bit)
    }
}

impl Relation {
    /// The relation with no pairs.
    pub fn empty(size: usize) -> Self {
        let stride = size.div_ceil(64).max(1);
        Self { size, stride, words: smallvec![0; size * stride] }
    }

    /// The relation with the given pairs.
    pub fn from_pairs(size: usize, pairs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut relation = Self::empty(size);
        pairs.into_iter().for_each(|(a, b)| relation.insert(a, b));
        relation
    }

    /// The pairs that satisfy a predicate.
    pub fn from_fn(size: usize, mut related: impl FnMut(usize, usize) -> bool) -> Self {
        let mut relation = Self::empty(size);
        for (a, row) in relation.words.chunks_exact_mut(relation.stride).enumerate() {
            (0..size).for_each(|b| row[b / 64] |= u64::from(related(a, b)) << (b % 64));
        }
        relation
    }

    /// The set of events that satisfy a predicate.
    pub fn set(size: usize, mut member: impl FnMut(usize) -> bool) -> Self {
        Self::from_pairs(size, (0..size).filter(|&a| member(a)).map(|a| (a, a)))
    }

    /// The number of events.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Whether `a` is related to `b`.
    #[inline]
    pub fn contains(&self, a: usize, b: usize) -> bool {
        self.words[a * self.stride + b / 64] >> (b % 64) & 1 == 1
    }

    /// Relates `a` to `b`.
    #[inline]
    pub fn insert(&mut self, a: usize, b: usize) {
        self.words[a * self.stride + b / 64] |= 1 << (b % 64);
    }

    /// Drops the pair of `a` and `b`.
    #[inline]
    pub fn remove(&mut self, a: usize, b: usize) {
        self.words[a * self.stride + b / 64] &= !(1 << (b % 64));
    }

    /// The number of pairs.
    pub fn count(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether there is no pair.
    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    /// Whether no event is related to itself.
    pub fn is_irreflexive(&self) -> bool {
        (0..self.size).all(|a| !self.contains(a, a))
    }

    /// Whether every pair is also one of `other`.
    pub fn is_subset(&self, other: &Self) -> bool {
        self.words.iter().zip(&other.words).all(|(&a, &b)| a & !b == 0)
    }

    #[inline]
    fn row(&self, a: usize) -> &[u64] {
        &self.words[a * self.stride..][..self.stride]
    }

    /// The events that `a` is related to, in order.
    #[inline]
    pub fn successors(&self, a: usize) -> impl Iterator<Item = usize> + '_ {
        let row = self.row(a);
        Ones { word: row[0], rest: &row[1..], base: 0 }
    }

    /// The events that are related to `b`, in order.
    pub fn predecessors(&self, b: usize) -> impl Iterator<Item = usize> + '_ {
        (0..self.size).filter(move |&a| self.contains(a, b))
    }

    /// All pairs, in order.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        (0..self.size).flat_map(move |a| self.successors(a).map(move |b| (a, b)))
    }

    #[inline]
    fn zip(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        let mut result = self.clone();
        result.words.iter_mut().zip(other.words.as_slice()).for_each(|(a, &b)| *a = combine(*a, b));
        result
    }

    /// `self | other`.
    pub fn union(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a | b)
    }

    /// `self & other`.
    pub fn intersection(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a & b)
    }

    /// `self \ other`.
    pub fn difference(&self, other: &Self) -> Self {
        self.zip(other, |a, b| a & !b)
    }

    /// `self ; other`.
    pub fn then(&self, other: &Self) -> Self {
        let mut result = Self::empty(self.size);
        if other.is_empty() {
            return result;
        }
        let right = other.words.as_slice();
        if self.stride == 1 {
            for (target, &word) in result.words.iter_mut().zip(self.words.as_slice()) {
                *target = Ones { word, rest: &[], base: 0 }.fold(0, |row, middle| row | right[middle]);
            }
            return result;
        }
        for (a, target) in result.words.chunks_exact_mut(self.stride).enumerate() {
            for middle in self.successors(a) {
                target.iter_mut().zip(&right[middle * self.stride..]).for_each(|(word, &more)| *word |= more);
            }
        }
        result
    }

    /// `self^-1`.
    pub fn inverse(&self) -> Self {
        Self::from_pairs(self.size, self.pairs().map(|(a, b)| (b, a)))
    }

    /// `self+`, by Warshall's algorithm.
    pub fn closure(&self) -> Self {
        let mut result = self.clone();
        let (stride, words) = (self.stride, result.words.as_mut_slice());
        for middle in 0..self.size {
            let onward = SmallVec::<[u64; 16]>::from_slice(&words[middle * stride..][..stride]);
            if onward.iter().all(|&word| word == 0) {
                continue;
            }
            for row in words.chunks_exact_mut(stride) {
                if row[middle / 64] >> (middle % 64) & 1 == 1 {
                    row.iter_mut().zip(onward.as_slice()).for_each(|(word, &more)| *word |= more);
                }
            }
        }
        result
    }

    /// A breadth-first search that begins with the successors of `start`: for each event that it reaches,
    /// the one before it on a shortest path. `start` itself has one only if it lies on a cycle.
    pub fn shortest_paths(&self, start: usize) -> Vec<Option<usize>> {
        let (mut before, mut queue, mut next) = (vec![None; self.size], vec![start], 0);
        let mut seen: SmallVec<[u64; 16]> = smallvec![0; self.stride];
        while let Some(&a) = queue.get(next) {
            for (index, (seen, &row)) in seen.iter_mut().zip(self.row(a)).enumerate() {
                for b in (Ones { word: row & !*seen, rest: &[], base: index * 64 }) {
                    before[b] = Some(a);
                    queue.push(b);
                }
                *seen |= row;
            }
            next += 1;
        }
        before
    }

    /// The edges of a shortest non-empty path, last first; none if there is no path.
    pub fn shortest_path(&self, from: usize, to: usize) -> Vec<(usize, usize)> {
        let before = self.shortest_paths(from);
        let step = |b: usize| before[b].map(|a| (a, b));
        std::iter::successors(step(to), |&(a, _)| step(a).filter(|_| a != from)).collect()
    }

    /// The set of events that are related to something.
    pub fn domain(&self) -> Self {
        Self::set(self.size, |a| self.row(a).iter().any(|&word| word != 0))
    }

    /// Every member of the set `self` with every member of the set `other`.
    pub fn product(&self, other: &Self) -> Self {
        let mut members: SmallVec<[u64; 16]> = smallvec![0; self.stride];
        (0..self.size).for_each(|b| members[b / 64] |= u64::from(other.contains(b, b)) << (b % 64));
        let mut result = Self::empty(self.size);
        for (a, row) in result.words.chunks_exact_mut(self.stride).enumerate() {
            if self.contains(a, a) {
                row.copy_from_slice(&members);
            }
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operations_agree_with_their_definitions() {
        let mut rng = fastrand::Rng::with_seed(1);
        for size in [0, 1, 7, 64, 65, 130] {
            let [r, s] = [(); 2].map(|()| Relation::from_fn(size, |_, _| rng.usize(..size) == 0));
            let composed =
                Relation::from_fn(size, |a, b| (0..size).any(|m| r.contains(a, m) && s.contains(m, b)));
            assert_eq!(r.then(&s), composed);
            assert_eq!(r.inverse(), Relation::from_fn(size, |a, b| r.contains(b, a)));
            assert_eq!(r.closure(), (0..size).fold(r.clone(), |paths, _| r.union(&paths.then(&r))));
            let both = |a, b| r.successors(a).count() > 0 && s.successors(b).count() > 0;
            assert_eq!(r.domain().product(&s.domain()), Relation::from_fn(size, both));
        }
    }
}
