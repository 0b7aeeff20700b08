//! Shapes: how many threads a program has, and the kind of each operation. The solver finds the rest.

use std::fmt;
use std::str::FromStr;

use itertools::Itertools;
use pest::Parser;
use strum::VariantArray;

use super::Action;

#[derive(pest_derive::Parser)]
#[grammar = "../grammar/shape.pest"]
struct Grammar;

/// The kind of one operation.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::Display, strum::EnumString, VariantArray,
)]
pub enum Letter {
    /// A store.
    W,
    /// A read-modify-write.
    U,
    /// A fence.
    F,
    /// A load, or a compare-exchange that fails.
    R,
}

impl Letter {
    /// The kind of an action.
    pub fn of(action: Action) -> Self {
        match action {
            Action::Load | Action::FailedCas => Self::R,
            Action::Store => Self::W,
            Action::Rmw => Self::U,
            Action::Fence => Self::F,
        }
    }

    /// How many events it is.
    pub fn events(self) -> usize {
        if self == Self::U { 2 } else { 1 }
    }

    /// Whether it has a read.
    pub fn reads(self) -> bool {
        matches!(self, Self::R | Self::U)
    }

    /// Whether it has a write.
    pub fn writes(self) -> bool {
        matches!(self, Self::W | Self::U)
    }
}

/// The operations of each thread, and perhaps their locations.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    threads: Vec<Vec<Letter>>,
    /// The name of each operation's location, if it is given; empty if none is.
    locations: Vec<Option<char>>,
}

impl Shape {
    /// The most events that a search over all shapes may have; there are half a million shapes of 9.
    pub const MAX_BOUND: usize = 9;
    /// The most events that one shape may have.
    pub const MAX_EVENTS: usize = 24;

    /// The number of its threads.
    pub fn threads(&self) -> usize {
        self.threads.len()
    }

    /// Whether two operations have one location, if the shape says.
    pub fn same_location(&self, a: usize, b: usize) -> Option<bool> {
        Some((*self.locations.get(a)?)? == (*self.locations.get(b)?)?)
    }

    /// Its operations, thread by thread, each with its thread.
    pub fn operations(&self) -> impl Iterator<Item = (usize, Letter)> {
        self.threads
            .iter()
            .enumerate()
            .flat_map(|(thread, letters)| letters.iter().map(move |&own| (thread, own)))
    }

    /// The number of its events.
    pub fn events(&self) -> usize {
        self.operations().map(|(_, letter)| letter.events()).sum()
    }

    /// Every shape of at most `bound` events, up to the order of threads, smallest first.
    pub fn up_to(bound: usize) -> impl Iterator<Item = Self> {
        (1..=bound).flat_map(Self::of_size)
    }

    /// Every shape of so many events. Those of the classic tests come first, with few fences, and two
    /// operations in each thread: the order matters only to how soon a counterexample is met.
    pub fn of_size(events: usize) -> Vec<Self> {
        let mut threads: Vec<Vec<Vec<Letter>>> = vec![vec![Vec::new()]];
        for size in 1..=events {
            let extended = Letter::VARIANTS.iter().filter(|last| last.events() <= size).flat_map(|&last| {
                threads[size - last.events()].iter().map(move |start| [start, &[last][..]].concat())
            });
            threads.push(extended.collect());
        }
        let sized = threads.into_iter().enumerate().skip(1);
        let threads = sized.flat_map(|(size, all)| all.into_iter().map(move |own| (size, own))).collect_vec();
        let mut shapes = Vec::new();
        combine(&threads, events, &mut Vec::new(), &mut shapes);
        shapes.sort_by_cached_key(|shape| {
            let fences = shape.operations().filter(|&(_, letter)| letter == Letter::F).count();
            let ends = shape.threads.iter().flat_map(|thread| [thread[0], thread[thread.len() - 1]]);
            let unevenness: usize = shape.threads.iter().map(|thread| thread.len().abs_diff(2)).sum();
            (ends.filter(|&end| end == Letter::F).count(), fences, unevenness)
        });
        shapes
    }
}

/// Adds each multiset of `threads`, which are in order of size, that has `events` events.
fn combine(
    threads: &[(usize, Vec<Letter>)],
    events: usize,
    chosen: &mut Vec<Vec<Letter>>,
    out: &mut Vec<Shape>,
) {
    if events == 0 {
        out.push(Shape { threads: chosen.iter().cloned().sorted().collect(), locations: Vec::new() });
    }
    for (index, (size, thread)) in threads.iter().enumerate().take_while(|(_, (size, _))| *size <= events) {
        chosen.push(thread.clone());
        combine(&threads[index..], events - size, chosen, out);
        chosen.pop();
    }
}

/// Text that is no shape.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "a shape is up to {} events R, W, U (two events) and F, with `|` between threads; `Wx` names a location",
    Shape::MAX_EVENTS
)]
pub struct BadShape;

impl FromStr for Shape {
    type Err = BadShape;

    fn from_str(text: &str) -> Result<Self, BadShape> {
        let threads = Grammar::parse(Rule::shape, text).map_err(|_| BadShape)?;
        let threads = threads.filter(|thread| thread.as_rule() == Rule::thread);
        let words =
            threads.map(|thread| thread.into_inner().map(|word| word.as_str()).collect_vec()).collect_vec();
        let letters = words.iter().map(|thread| thread.iter().map(|word| word[..1].parse()).try_collect());
        let mut locations = words.iter().flatten().map(|word| word.chars().nth(1)).collect_vec();
        if locations.iter().all(Option::is_none) {
            locations.clear();
        }
        let shape = Self { threads: letters.try_collect().map_err(|_| BadShape)?, locations };
        if shape.events() <= Self::MAX_EVENTS { Ok(shape) } else { Err(BadShape) }
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut locations = self.locations.iter().copied();
        let mut word = |letter| format!("{letter}{}", String::from_iter(locations.next().flatten()));
        f.write_str(&self.threads.iter().map(|thread| thread.iter().map(&mut word).join(" ")).join(" | "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_are_the_multisets_of_threads() {
        // The Euler transform of the numbers of threads of each size: 3, 10, 33, 109.
        assert_eq!([1, 2, 3, 4].map(|events| Shape::of_size(events).len()), [3, 16, 73, 338]);
        assert!(Shape::up_to(4).all_unique());
        assert_eq!("WxF Wy||R;Rx".parse::<Shape>().unwrap().to_string(), "Wx F Wy | R Rx");
        assert!(Shape::up_to(3).all(|shape| shape.to_string().parse() == Ok(shape)));
    }
}
