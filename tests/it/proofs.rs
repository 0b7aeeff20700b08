//! The claims in `proofs/`. The ignored tests are their full forms, which `proofs/check` runs.

use std::collections::HashMap;
use std::path::Path;

use egg::{ENodeOrVar, Pattern, Var};
use fenceline::cat::{self, Base, Model, Node, RULES};
use fenceline::limits::Deadline;
use fenceline::litmus::native;
use fenceline::mapping::{self, Fault, Problem, Shape};
use fenceline::sat::{Circuit, Lit};
use fenceline::source::Source;
use itertools::{Itertools, iproduct};
use serde_json::Value;

use crate::mapping::run;

fn establish_claims(tier: &str) {
    let claims = include_str!("../../proofs/claims.tsv").lines().filter(|line| line.starts_with(tier));
    let mut wrong = Vec::new();
    for claim in claims {
        let (_, verdict, events, command) = claim.split('\t').collect_tuple().expect("four columns");
        let (_, output) = run(Path::new(env!("CARGO_MANIFEST_DIR")), &format!("{command} --format json"));
        let result: Value = serde_json::from_str(&output).expect(&output);
        let shape = result["shapes"][0].as_str().map(|shape| shape.parse::<Shape>().unwrap().events() as u64);
        let size = result["findings"][0]["events"].as_u64().or(result["bound"].as_u64()).or(shape).unwrap();
        let found = format!("{}\t{size}", result["verdict"].as_str().unwrap());
        println!("{found}\t{command}");
        wrong.extend((found != format!("{verdict}\t{events}")).then(|| format!("{claim}: {found}")));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn quick_claims_hold() {
    establish_claims("quick");
}

#[test]
#[ignore = "minutes"]
fn all_other_claims_hold() {
    establish_claims("full");
}

/// Relations on a few events, as gates. They share nothing with the encoder.
struct Algebra {
    circuit: Circuit,
    size: usize,
    variables: HashMap<Var, Vec<Lit>>,
}

impl Algebra {
    fn matrix(&mut self, mut cell: impl FnMut(&mut Circuit, usize, usize) -> Lit) -> Vec<Lit> {
        iproduct!(0..self.size, 0..self.size).map(|(a, b)| cell(&mut self.circuit, a, b)).collect()
    }

    fn closure(&mut self, step: Vec<Lit>) -> Vec<Lit> {
        let n = self.size;
        (0..n).fold(step, |paths, middle| {
            self.matrix(|gates, a, b| {
                let via = gates.and([paths[a * n + middle], paths[middle * n + b]]);
                gates.or([paths[a * n + b], via])
            })
        })
    }

    /// Any relation that a variable of a rule can match.
    fn variable(&mut self, name: Var) -> Vec<Lit> {
        if !self.variables.contains_key(&name) {
            let is_set = name.to_string().ends_with(['S', 'T']);
            let any = self.matrix(|gates, a, b| if is_set && a != b { Lit::FALSE } else { gates.fresh() });
            for (a, middle, b) in iproduct!(0..self.size, 0..self.size, 0..self.size) {
                let [first, second, direct] =
                    [(a, middle), (middle, b), (a, b)].map(|(a, b)| any[a * self.size + b]);
                self.circuit.clause([(!name.to_string().ends_with('O')).into(), !first, !second, direct]);
            }
            self.variables.insert(name, any);
        }
        self.variables[&name].clone()
    }

    fn value(&mut self, side: &str) -> Vec<Lit> {
        let (pattern, n) = (side.parse::<Pattern<Node>>().unwrap(), self.size);
        let mut values: Vec<Vec<Lit>> = Vec::new();
        for node in pattern.ast.as_ref() {
            let at = |id: egg::Id, a: usize, b: usize| values[usize::from(id)][a * n + b];
            let value = match *node {
                ENodeOrVar::Var(name) => self.variable(name),
                ENodeOrVar::ENode(Node::Closure(x)) => self.closure(values[usize::from(x)].clone()),
                ENodeOrVar::ENode(node) => self.matrix(|gates, a, b| match node {
                    Node::Empty => Lit::FALSE,
                    Node::Base(Base::Id) => (a == b).into(),
                    Node::Union([x, y]) => gates.or([at(x, a, b), at(y, a, b)]),
                    Node::Intersection([x, y]) => gates.and([at(x, a, b), at(y, a, b)]),
                    Node::Difference([x, y]) => gates.and([at(x, a, b), !at(y, a, b)]),
                    Node::Product([x, y]) => gates.and([at(x, a, a), at(y, b, b)]),
                    Node::Inverse(x) => at(x, b, a),
                    Node::Sequence([x, y]) => {
                        let ways = (0..n).map(|via| gates.and([at(x, a, via), at(y, via, b)])).collect_vec();
                        gates.or(ways)
                    }
                    _ => panic!("a rule uses {node:?}"),
                }),
            };
            values.push(value);
        }
        values.pop().unwrap()
    }
}

fn are_equal(left: &str, right: &str, size: usize) -> bool {
    let mut algebra = Algebra { circuit: Circuit::new(Deadline::default()), size, variables: HashMap::new() };
    let (left, right) = (algebra.value(left), algebra.value(right));
    // No operator tells events apart, so one loop and one other pair stand for all.
    let differences = [0, 1].map(|pair| algebra.circuit.xor(left[pair], right[pair]));
    differences.into_iter().all(|differs| algebra.circuit.solve(&[differs]).unwrap().is_none())
}

fn establish_rules(events: usize) {
    for (rule, size) in iproduct!(RULES, 2..=events) {
        assert!(are_equal(rule.left, rule.right, size), "{} fails on {size} events", rule.name);
    }
    println!("{} rewrite rules hold on up to {events} events", RULES.len());
}

#[test]
fn rewrite_rules_hold_on_five_events() {
    establish_rules(5);
    assert!(!are_equal("(; ?a (& ?b ?c))", "(& (; ?a ?b) (; ?a ?c))", 3));
    assert!(!are_equal("(+ ?a)", "(| ?a (; ?a (| ?a (; ?a ?a))))", 5));
    assert!(!are_equal("(^-1 ?O)", "?O", 2));
}

#[test]
#[ignore = "minutes"]
fn rewrite_rules_hold_on_six_events() {
    establish_rules(6);
}

/// The smallest program with an execution that raises one of the lemma flags of a file in `proofs/clocks`.
fn lemma_broken(file: Source, bound: usize) -> Option<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("proofs/clocks");
    let mut lemmas = Model::parse("lemmas", file, &[folder]).unwrap();
    lemmas.flags.retain(|flag| flag.name.starts_with("lemma-"));
    lemmas.flags.iter_mut().for_each(|flag| flag.is_race = true);
    let calm = Model::parse("calm", Source::new("calm", "flag ~empty 0 as race"), &[]).unwrap();
    let rows = mapping::operations_for([&lemmas, &calm]);
    let problem = Problem { fault: Fault::Race, ..Problem::new(&rows, &calm, &lemmas) };
    problem.search(Shape::up_to(bound)).unwrap().map(|found| native::print(&found.target))
}

fn establish_lemmas(bound: usize) {
    for model in ["ptx", "hsa", "amdgpu", "scoped-rc11"] {
        let file = format!("{}/proofs/clocks/under-{model}.cat", env!("CARGO_MANIFEST_DIR"));
        if let Some(test) = lemma_broken(Source::open(Path::new(&file)).unwrap(), bound) {
            panic!("{model} breaks a lemma of the clocks:\n{test}");
        }
        println!("the lemmas of the clocks hold under {model} on up to {bound} events");
    }
}

#[test]
fn the_lemmas_of_the_clocks_hold_on_four_events() {
    establish_lemmas(4);
    let without_causality =
        cat::bundled("ptx").unwrap().text.replace("irreflexive (rf | fr) ; causality", "empty 0");
    let weakened = format!("{without_causality}\nlet racing = race\ninclude \"clocks.cat\"");
    assert!(lemma_broken(Source::new("weakened", weakened), 4).is_some());
}

#[test]
#[ignore = "minutes"]
fn the_lemmas_of_the_clocks_hold_on_five_events() {
    establish_lemmas(5);
}
