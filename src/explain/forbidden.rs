//! Why no execution has an outcome.
//!
//! The candidates that matter are those that come closest: they have the outcome and keep all the axioms
//! that can be kept with it. Each case shows one, with its shortest offence, and stands for every
//! candidate that shares the offence's premises.

use itertools::Itertools;

use super::derive::Deriver;
use super::shape::Shapes;
use super::trail::{Fact, Trail};
use crate::cat::{Model, Node, Test};
use crate::decide::{Goal, Options, Query, Search};
use crate::encode::Side;
use crate::events::Layout;
use crate::limits::Stop;
use crate::litmus::Expr;
use crate::replay::{Execution, replay_candidate};
use crate::sat::Lit;
use crate::term::BinaryOp;

/// Candidates that break one axiom in one way.
#[derive(Clone, Debug)]
pub struct Case {
    /// One of them.
    pub candidate: Execution,
    /// The index of the axiom.
    pub axiom: usize,
    /// The pair that offends it; for a cycle, one event twice.
    pub ends: (usize, usize),
    /// Why the axiom's relation holds that pair.
    pub trail: Trail,
    /// The premises that other candidates do not share, and that so make this a case.
    pub supposed: Vec<Fact>,
    /// The other axioms that it breaks.
    pub also_breaks: Vec<usize>,
}

/// Why an outcome is forbidden.
#[derive(Clone, Debug, Default)]
pub struct Refutation {
    /// None if the program cannot produce the outcome under any model.
    pub cases: Vec<Case>,
    /// Whether there are more.
    pub has_more: bool,
}

/// Explains why no execution in which all threads finish satisfies `outcome`, in at most `limit` cases.
pub fn refute(
    layout: &Layout,
    shapes: &Shapes,
    options: &Options,
    outcome: &Expr,
    limit: usize,
) -> Result<Refutation, Stop> {
    let (mut refutation, mut unexplained) = (Refutation::default(), outcome.clone());
    loop {
        let goal = Goal { formula: Some((&unexplained, true)), ..Goal::FINISHED };
        let Some(lenient) = closest_model(layout, shapes, options, goal)? else { return Ok(refutation) };
        let known = refutation.cases.len();
        Search::new(layout, &lenient, options).deepen(0, |search, depth| {
            collect_cases(layout, shapes, search.query(depth, goal)?, limit, &mut refutation)?;
            Ok((refutation.has_more || refutation.cases.len() > known).then_some(()))
        })?;
        if refutation.has_more || refutation.cases.len() == known {
            return Ok(refutation);
        }
        // A formula can admit several states, and each may be forbidden for another reason.
        let mut asked = Vec::new();
        outcome.for_each_register(&mut |watch| asked.push(watch));
        for case in &refutation.cases[known..] {
            let differs =
                asked.iter().unique().map(|&watch| Expr::from(watch).differs(case.candidate.state[watch.0]));
            unexplained = Expr::join(BinaryOp::Or, differs).unwrap_or(0.into()).select(unexplained, 0);
        }
    }
}

/// The model without as few axioms as let the goal be reached; none if even a model without axioms does not.
fn closest_model(
    layout: &Layout,
    shapes: &Shapes,
    options: &Options,
    goal: Goal,
) -> Result<Option<Model>, Stop> {
    let axioms = &shapes.model.axioms;
    let keeping = |kept: &[usize]| {
        let mut model = shapes.model.clone();
        model.axioms = kept.iter().sorted().map(|&index| axioms[index].clone()).collect();
        model
    };
    // A laxer model can make a loop endless, which only means that nothing was found.
    let allows = |kept: &[usize]| match Search::new(layout, &keeping(kept), options).find(goal) {
        Err(Stop::Unsupported(_)) => Ok(false),
        found => found.map(|execution| execution.is_some()),
    };
    if !allows(&[])? {
        return Ok(None);
    }
    // A candidate teaches least if its orders are ill-formed, and most if it only has a cycle.
    let is_basic = |&index: &usize| shapes.is_well_formedness(&axioms[index]);
    let ranked =
        (0..axioms.len()).sorted_by_key(|index| (!is_basic(index), axioms[*index].test != Test::Empty));
    let ranked = ranked.collect_vec();
    for dropped in ranked.iter().rev().filter(|index| !is_basic(index)) {
        let kept = ranked.iter().copied().filter(|index| index != dropped).collect_vec();
        if allows(&kept)? {
            return Ok(Some(keeping(&kept)));
        }
    }
    let mut kept = Vec::new();
    for index in ranked {
        kept.push(index);
        if !allows(&kept)? {
            kept.pop();
        }
    }
    Ok(Some(keeping(&kept)))
}

fn collect_cases(
    layout: &Layout,
    shapes: &Shapes,
    query: Query,
    limit: usize,
    refutation: &mut Refutation,
) -> Result<(), Stop> {
    let model = shapes.model;
    let is_new = query.encoding.circuit.fresh();
    let with = |query: &Query, lit: Lit| query.assumptions.iter().copied().chain([lit]).collect_vec();
    while let Some(assignment) = query.encoding.solve(&with(&query, is_new), None)? {
        if refutation.cases.len() >= limit {
            refutation.has_more = true;
            break;
        }
        let witness = query.encoding.witness(layout.test, query.graph, &assignment);
        let candidate =
            replay_candidate(layout, model, witness).map_err(|why| Stop::BadWitness(why.to_string()))?;
        let mut case = shortest_offence(shapes, candidate)?;
        let executed =
            query.encoding.relations.executes.iter().positions(|&lit| assignment.holds(lit)).collect_vec();
        let mut escapes = vec![!is_new];
        for premise in case.trail.premises() {
            let encoding = &mut *query.encoding;
            let (a, b) = (executed[premise.ends.0], executed[premise.ends.1]);
            let side = if premise.holds { Side::Over } else { Side::Under };
            let pair = encoding.relations.pair(&mut encoding.circuit, premise.relation, a, b, side);
            let fails = if premise.holds { !pair } else { pair };
            let ways = [fails, !encoding.relations.executes[a], !encoding.relations.executes[b]];
            escapes.extend(ways);
            let is_choice = matches!(model.node(premise.relation), Node::Chosen(_) | Node::Base(_))
                && shapes.varies(premise.relation);
            if is_choice && !case.supposed.contains(&premise) {
                let otherwise = encoding.circuit.or(ways);
                if otherwise != Lit::FALSE && query.encoding.solve(&with(&query, otherwise), None)?.is_some()
                {
                    case.supposed.push(premise);
                }
            }
        }
        query.encoding.circuit.clause(escapes);
        refutation.cases.push(case);
    }
    Ok(())
}

fn shortest_offence(shapes: &Shapes, candidate: Execution) -> Result<Case, Stop> {
    let mut deriver = Deriver::new(shapes, &candidate);
    let offences = shapes
        .model
        .axioms
        .iter()
        .enumerate()
        .filter_map(|(index, axiom)| Some((index, deriver.offence(axiom)?)));
    let mut offences = offences.sorted_by_key(|(_, (length, ..))| *length);
    let Some((axiom, (_, ends, trail))) = offences.next() else {
        return Err(Stop::BadWitness("a candidate for a forbidden outcome breaks no axiom".to_owned()));
    };
    super::confirm(&trail, &candidate, ends)?;
    let also_breaks = offences.map(|(index, _)| index).sorted().collect();
    Ok(Case { candidate, axiom, ends, trail, supposed: Vec::new(), also_breaks })
}
