//! The cat language, other tools' idioms in it, and its rewrite rules.

use fenceline::cat::{BUNDLED, Base, Model, Node, OrderKind, RULES, RelId, bundled};
use fenceline::relation::Relation;
use fenceline::source::{InputError, Source};

use crate::dialects::{states_under, verdicts_under};

fn load(text: &str) -> Result<Model, InputError> {
    Model::parse("own", Source::new("own.cat", text), &[])
}

const EVENTS: usize = 5;

fn random_relation(rng: &mut fastrand::Rng) -> Relation {
    let density = rng.f32() * 0.6;
    Relation::from_fn(EVENTS, |_, _| rng.f32() < density)
}

fn random_set(rng: &mut fastrand::Rng) -> Relation {
    Relation::set(EVENTS, |_| rng.bool())
}

/// The value of one side of a rule, which is in prefix notation.
fn side<'a>(tokens: &mut impl Iterator<Item = &'a str>, variable: &impl Fn(&str) -> Relation) -> Relation {
    let token = tokens.next().unwrap();
    let mut next = || side(tokens, variable);
    match token {
        "0" => Relation::empty(EVENTS),
        "id" => Relation::set(EVENTS, |_| true),
        "|" => next().union(&next()),
        "&" => next().intersection(&next()),
        "\\" => next().difference(&next()),
        ";" => next().then(&next()),
        "*" => next().product(&next()),
        "^-1" => next().inverse(),
        "+" => next().closure(),
        name => variable(name),
    }
}

#[test]
fn both_sides_of_every_rule_are_equal() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let [a, b, c, order] = std::array::from_fn(|_| random_relation(&mut rng));
        let (s, t) = (random_set(&mut rng), random_set(&mut rng));
        let values = [("?a", a), ("?b", b), ("?c", c), ("?O", order.closure()), ("?S", s), ("?T", t)];
        let variable = |name: &str| values.iter().find(|(own, _)| *own == name).unwrap().1.clone();
        for rule in RULES {
            let [left, right] = [rule.left, rule.right].map(|text| {
                side(&mut text.split(['(', ')', ' ']).filter(|token| !token.is_empty()), &variable)
            });
            assert_eq!(left, right, "{}", rule.name);
        }
    }
}

/// Whether each axiom holds, and each flag's pairs, on primitives and orders that a seed picks.
fn checks(model: &Model, seed: u64) -> (Vec<bool>, Vec<Relation>) {
    let mut values: Vec<Relation> = Vec::new();
    for index in 0..model.size() {
        let rng = |name: String| {
            fastrand::Rng::with_seed(
                name.bytes().fold(seed, |sum, byte| sum.wrapping_mul(31) ^ u64::from(byte)),
            )
        };
        let of = |id: RelId| &values[usize::from(id)];
        values.push(match model.node(index.into()) {
            Node::Empty => Relation::empty(EVENTS),
            Node::Base(Base::Id) => Relation::set(EVENTS, |_| true),
            Node::Base(set @ Base::Set(_)) => random_set(&mut rng(set.name())),
            Node::Base(Base::Po) => random_relation(&mut rng("po".into())).closure(),
            Node::Base(base) => random_relation(&mut rng(base.name())),
            Node::Chosen(choice) => match (&model.choices[choice.0], &mut rng(choice.0.to_string())) {
                (choice, rng) if choice.kind == OrderKind::Partial => random_relation(rng).closure(),
                (choice, rng) => random_relation(rng).intersection(of(choice.over)),
            },
            Node::Recursive(_) => unreachable!("no bundled model is recursive"),
            Node::Union([a, b]) => of(a).union(of(b)),
            Node::Intersection([a, b]) => of(a).intersection(of(b)),
            Node::Difference([a, b]) => of(a).difference(of(b)),
            Node::Sequence([a, b]) => of(a).then(of(b)),
            Node::Product([a, b]) => of(a).product(of(b)),
            Node::Inverse(a) => of(a).inverse(),
            Node::Closure(a) => of(a).closure(),
            Node::Domain(a) => of(a).domain(),
        });
    }
    let violated: Vec<_> =
        fenceline::replay::violated_axioms(model, &values).map(|axiom| axiom.line).collect();
    let holds = model.axioms.iter().map(|axiom| !violated.contains(&axiom.line)).collect();
    (holds, model.flags.iter().map(|flag| values[usize::from(flag.relation)].clone()).collect())
}

#[test]
fn simplified_models_check_the_same() {
    for bundled in &BUNDLED {
        let model = bundled.model();
        for seed in 0..200 {
            assert_eq!(
                checks(&model, seed),
                checks(model.simplified(), seed),
                "{} with seed {seed}",
                bundled.name
            );
        }
    }
}

fn closures(model: &Model) -> usize {
    (0..model.size()).filter(|&id| matches!(model.node(id.into()), Node::Closure(_))).count()
}

#[test]
fn simplification_drops_the_closure_of_an_order_but_keeps_a_shared_one() {
    let orders = "with co from partial-orders([W] ; loc ; [W])\nlet co = co+\n";
    let model =
        load(&format!("{orders}let hb = (po | rf)+\nirreflexive hb ; co\nirreflexive hb ; fr")).unwrap();
    assert_eq!((closures(&model), closures(model.simplified())), (2, 1));
    assert_eq!(
        model.simplified().node(model.simplified().coherence),
        Node::Chosen(fenceline::cat::ChoiceId(0))
    );
}

const STORE_BUFFERING: &str = "X86 sb\n{ }\nP0 | P1 ;\nMOV [x],$1 | MOV [y],$1 ;\nMOV EAX,[y] | MOV EAX,[x] ;\n\
                               locations [x;]\nexists (0:EAX=0 /\\ 1:EAX=0)";

#[test]
fn herds_library_files_have_bundled_equals() {
    let tso = load(
        "X86 TSO\ninclude \"x86fences.cat\"\ninclude \"filters.cat\"\ninclude \"cos.cat\"\n\
         acyclic po-loc | rf | fr | co\nacyclic WW(po) | RM(po) | mfence | AM(po) | MA(po) | rfe | fr | co\nshow co",
    )
    .unwrap();
    assert_eq!(verdicts_under(STORE_BUFFERING, &tso), "ok");
    let fenced = STORE_BUFFERING.replace(";\nMOV EAX", ";\nMFENCE | MFENCE ;\nMOV EAX");
    assert_eq!(verdicts_under(&fenced, &tso), "no");
}

/// A cross product as herd's models write it, by taking sets apart.
const PRODUCT: &str = "\
let rec reduce f (set, seed) = match set with {} -> seed || one ++ rest -> f (one, reduce f (rest, seed)) end
let image f set = reduce (fun (one, sofar) -> f one ++ sofar) (set, {})
let extend (options, unions) = reduce (fun (option, sofar) -> image (fun u -> u | option) unions | sofar) (options, {})
let product sets = reduce extend (sets, {0})
let per-location = image (fun class -> linearisations(class, co0)) (classes-loc(W))
";

#[test]
fn a_cross_product_of_linearisations_is_a_choice_that_gives_final_values() {
    let test =
        "X86 t\n{ }\nP0 | P1 ;\nMOV [x],$1 | MOV [y],$1 ;\nMOV [y],$2 | MOV [x],$2 ;\nexists (x=1 /\\ y=1)";
    let model = load(&format!("{PRODUCT}with order from product per-location\nacyclic po | order")).unwrap();
    assert_eq!(states_under(test, &model), ["[x]=1; [y]=2;", "[x]=2; [y]=1;", "[x]=2; [y]=2;"]);
}

#[test]
fn a_linearisation_extends_its_relation() {
    let model = load("with S from linearisations(M, po | rf | fr | co)").unwrap();
    assert_eq!(
        states_under(STORE_BUFFERING, &model),
        states_under(STORE_BUFFERING, &bundled("sc").unwrap().model())
    );
    assert_eq!(verdicts_under(STORE_BUFFERING, &model), "no");
}

#[test]
fn a_bell_file_gives_sets_and_scopes_to_tags() {
    let bell = "\"bell\"\nenum levels = 'wg || 'system\nenum orders = 'screl || 'scacq\ninstructions W[{'screl}, levels]";
    let cat = "forall level in levels do\n  let sync = [Screl & tag2events(level)] ; rf & tag2scope(level) ; [Scacq]\n  \
               irreflexive po ; sync ; po ; fr\nend\nif \"weak\" empty po else let unused = if 'wg in levels then po else 0 end";
    let model =
        Model::parse_with_bell("own", Source::new("own.cat", cat), Some(Source::new("own.bell", bell)), &[])
            .unwrap();
    let test = "LISA mp\n{ }\nP0 | P1 ;\nw[] x 1 | r[atomic,scacq,wg] r0 y ;\nw[atomic,screl,wg] y 1 | r[] r1 x ;\n\
                scopes: (LEVEL 0 1)\nexists (1:r0=1 /\\ 1:r1=0)";
    assert_eq!(verdicts_under(&test.replace("LEVEL", "wg"), &model), "no");
    assert_eq!(verdicts_under(&test.replace("LEVEL", "agent"), &model), "ok");
}

#[test]
fn dartagnans_names_bring_their_vocabulary() {
    // There the read of an acq_rel atomic is in ACQ, and its write in REL.
    let model =
        load("let sync = [REL] ; rf & sr ; [ACQ]\nirreflexive po ; sync ; po ; fr\nacyclic po | rf\nflag ~empty 0 as racy")
            .unwrap();
    let test = "PTX mp\n{ }\nP0@cta 0,gpu 0 | P1@cta 1,gpu 0 ;\nst.weak x, 1 | atom.acq_rel.SCOPE.add r0, y, 0 ;\n\
                atom.acq_rel.gpu.exch r0, y, 1 | ld.weak r1, x ;\nexists (P1:r0 == 1 /\\ P1:r1 == 0)";
    assert_eq!(verdicts_under(&test.replace("SCOPE", "gpu"), &model), "no race-free");
    assert_eq!(verdicts_under(&test.replace("SCOPE", "cta"), &model), "ok race-free");
    for names in ["ssg | sqf | [SEMSC0 | CBAR]", "sdv | swg | [LOCAL | WI]"] {
        assert!(load(&format!("acyclic {names}")).is_ok(), "{names}");
    }
}

#[test]
fn what_is_not_supported_is_named_with_its_place() {
    let union_of_classes = format!("{PRODUCT}with o from reduce (fun (a, b) -> a | b) (per-location, {{}})");
    let texts = [
        "acyclic po | DMB.SY",
        "acyclic scta | DMB.SY",
        "let fresh = new()",
        "let first = match W with {} -> 0 || e ++ rest -> e end",
        "let r = try (match W with {} -> 0 || _ -> po end) with 0",
        "let r = if po = 0 then rf else po",
        "let squares = map (fun class -> class * class) (partition W)",
        "with r from {po, rf}",
        &union_of_classes,
        "~empty rf",
        "let rec r = po \\ r",
        "let rec f x = f x\nacyclic f(po)",
        "let rec grow x = grow (x, x)\nacyclic grow(po)",
        &format!("if {}\"variant\"{} end", "(".repeat(70), ")".repeat(70)),
        "acyclic W",
        "include \"absent.cat\"",
        "acyclic po |",
        "\"only a title\"",
    ];
    let messages = texts.map(|text| load(text).map(drop).unwrap_err().to_string());
    insta::assert_snapshot!(messages.join("\n"));
}

#[test]
fn checks_can_be_skipped_by_name() {
    let model = bundled("tso").unwrap().model();
    let fenced = STORE_BUFFERING.replace(";\nMOV EAX", ";\nMFENCE | MFENCE ;\nMOV EAX");
    assert_eq!(verdicts_under(&fenced, &model.without_checks(&["Total-Store-Order".into()]).unwrap()), "ok");
    assert_eq!(
        model.without_checks(&["tso".into()]).unwrap_err().to_string(),
        "the model has no check called `tso`; it has SC-Per-Location, Atomicity, Total-Store-Order"
    );
}
