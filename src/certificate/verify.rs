//! Checks a certificate's evidence.

use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::layout::{Asked, Cleared};
use super::{Certificate, Claim, Question, Refusal};
use crate::cat::{self, Model};
use crate::decide::{Options, Search};
use crate::events::Layout;
use crate::litmus::{Quantifier, Test, native};
use crate::mapping::{Fault, Problem, Shape, Table};
use crate::replay::replay;
use crate::source::Source;

/// How a claim was checked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Its witness was replayed against the test and the model.
    Replayed,
    /// Its formulas have no solution.
    Refuted {
        /// How many proofs varisat's checker accepted.
        proofs: usize,
        /// How many formulas the encoder had reduced to false by itself, and has so reduced again.
        trivial: usize,
    },
    /// The rewrite rules were run again.
    Rewritten,
    /// It was not, for this reason.
    Omitted(String),
}

/// One claim that was looked at.
#[derive(Clone, Debug)]
pub struct Checked {
    /// What it says.
    pub statement: String,
    /// Why that is believed.
    pub basis: Basis,
}

/// A certificate whose evidence holds up.
#[derive(Clone, Debug)]
pub struct Verified {
    /// The release that wrote it.
    pub written_by: String,
    /// Its claims.
    pub claims: Vec<Checked>,
    /// The models that have a bundled model's name, but are not provably equal to it.
    pub altered_models: Vec<String>,
}

impl Certificate {
    /// Checks every claim.
    pub fn verify(&self) -> Result<Verified, Refusal> {
        let models = self.models.iter().map(|stored| {
            stored
                .restore()
                .ok_or_else(|| Refusal::Damaged(format!("the model {} is malformed", stored.name)))
        });
        let models: Vec<Model> = models.try_collect()?;
        let check = |(index, claim)| {
            check(claim, &models).map_err(|why| Refusal::Unfounded { number: index + 1, why })
        };
        let claims: Vec<_> = self.claims.par_iter().enumerate().map(check).collect();
        let is_altered =
            |model: &&Model| cat::bundled(&model.name).is_some_and(|it| !it.model().is_provably_equal(model));
        Ok(Verified {
            written_by: self.written_by.clone(),
            claims: claims.into_iter().try_collect()?,
            altered_models: models.iter().filter(is_altered).map(|model| model.name.clone()).collect(),
        })
    }
}

fn demand(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.to_owned()) }
}

fn model(models: &[Model], index: usize) -> Result<&Model, String> {
    models.get(index).ok_or_else(|| "it names a model that is not stored".to_owned())
}

fn check(claim: &Claim, models: &[Model]) -> Result<Checked, String> {
    match claim {
        Claim::Reachable { about, witness } => {
            let (test, model) = (about.read()?, model(models, about.model)?);
            let execution = replay(&Layout::new(&test), model, witness.clone().into());
            let execution = execution.map_err(|why| format!("its witness is no execution: {why}"))?;
            demand(about.question.is_shown_by(&test, model, &execution), "its witness shows something else")?;
            Ok(Checked { statement: about.statement(&test, model, true), basis: Basis::Replayed })
        }
        Claim::Unreachable { about, refutations } => {
            let (test, model) = (about.read()?, model(models, about.model)?);
            refutations.iter().try_for_each(|refutation| refutation.check())?;
            if refutations.is_empty() {
                let found =
                    about.question.find(&mut Search::new(&Layout::new(&test), model, &Options::default()));
                demand(found.map_err(|stop| stop.to_string())?.is_none(), "an execution contradicts it")?;
            }
            let basis = Basis::Refuted { proofs: refutations.len(), trivial: refutations.is_empty().into() };
            Ok(Checked { statement: about.statement(&test, model, false), basis })
        }
        Claim::NoCounterexample(cleared) => cleared.check(models),
        Claim::Equal { models: [first, second] } => {
            let (first, second) = (model(models, *first)?, model(models, *second)?);
            demand(first.is_provably_equal(second), "the rewrite rules do not show it")?;
            Ok(Checked {
                statement: format!("{} and {} are equal", first.name, second.name),
                basis: Basis::Rewritten,
            })
        }
        Claim::Omitted { verdict, reason } => {
            Ok(Checked { statement: verdict.clone(), basis: Basis::Omitted(reason.clone()) })
        }
    }
}

impl Asked {
    fn read(&self) -> Result<Test, String> {
        let test = native::parse(&Source::new("its test", self.test.join("\n") + "\n"))
            .map_err(|error| error.to_string())?;
        demand(self.question.goal(&test).is_some(), "its test has no such condition")?;
        Ok(test)
    }

    fn statement(&self, test: &Test, model: &Model, is_found: bool) -> String {
        let [found, absent] = match self.question {
            Question::Race => ["racy", "race-free"].map(str::to_owned),
            Question::FailedAssertion => {
                ["an assertion can fail", "every assertion holds"].map(str::to_owned)
            }
            Question::BlockedBarrier => ["a barrier can diverge", "no barrier diverges"].map(str::to_owned),
            Question::Condition(index) => {
                let condition = &test.conditions[index];
                let is_forall = condition.quantifier == Quantifier::Forall;
                let words =
                    if is_forall { ["not always true", "always true"] } else { ["allowed", "forbidden"] };
                words.map(|word| format!("{word}: {}", condition.text))
            }
        };
        format!(
            "{}: test {}, model {}: {}",
            self.file,
            test.name,
            model.name,
            if is_found { found } else { absent }
        )
    }
}

impl Cleared {
    fn check(&self, models: &[Model]) -> Result<Checked, String> {
        let (source, target) = (model(models, self.models[0])?, model(models, self.models[1])?);
        let text = format!("source stored\ntarget stored\n{}", self.rows.join("\n"));
        let table = Table::parse(&Source::new("its table", text)).map_err(|error| error.to_string())?;
        demand(
            self.required_rows.iter().flatten().all(|&row| row < table.rows.len()),
            "it names a row that it lacks",
        )?;
        let problem = Problem {
            fault: self.fault,
            races_are_undefined: self.races_are_undefined,
            one_sc_scope: self.one_sc_scope,
            required_rows: self.required_rows.clone(),
            ..Problem::new(&table.rows, source, target)
        };
        let shapes =
            self.shapes.iter().map(|(shape, _)| shape.parse::<Shape>().map_err(|error| error.to_string()));
        let shapes: Vec<Shape> = shapes.try_collect()?;
        let (listed, bound) = (FxHashSet::from_iter(&shapes), self.bound.unwrap_or(0));
        demand(bound <= Shape::MAX_BOUND, "its bound is past the limit")?;
        if let Some(shape) =
            Shape::up_to(bound).find(|shape| problem.admits(shape) && !listed.contains(shape))
        {
            return Err(format!("it leaves out the shape `{shape}`"));
        }
        self.shapes.par_iter().try_for_each(|(shape, refutation)| {
            refutation.iter().try_for_each(|it| it.check()).map_err(|why| format!("shape `{shape}`: {why}"))
        })?;
        let trivial = shapes.iter().zip(&self.shapes).filter(|(_, (_, refutation))| refutation.is_none());
        let trivial = trivial.map(|(shape, _)| shape.clone()).collect_vec();
        let basis = Basis::Refuted { proofs: shapes.len() - trivial.len(), trivial: trivial.len() };
        let found = problem.search(trivial).map_err(|stop| stop.to_string())?;
        demand(found.is_none(), "a program contradicts it")?;
        Ok(Checked { statement: self.statement(&problem), basis })
    }

    fn statement(&self, problem: &Problem) -> String {
        let kind = if self.races_are_undefined && problem.source.defines_races() { "race-free " } else { "" };
        let mut limits = vec![match self.bound {
            Some(bound) => format!("of up to {bound} events"),
            None => format!(
                "of the shape {}",
                self.shapes.iter().map(|(shape, _)| format!("`{shape}`")).join(" or ")
            ),
        }];
        limits.extend(self.one_sc_scope.then(|| "with one seq_cst scope".to_owned()));
        limits.extend(self.required_rows.iter().map(|rows| {
            format!("that uses {}", rows.iter().map(|&row| format!("`{}`", problem.rows[row])).join(" or "))
        }));
        let fault = if self.fault == Fault::Race { "a race" } else { "an outcome" };
        let (rows, source, target) = (self.rows.len(), &problem.source.name, &problem.target.name);
        format!(
            "from {source} to {target} by {rows} stored rows, no {kind}program {} gains {fault}",
            limits.join(" ")
        )
    }
}
