//! A verdict on an open argument or an open grid, against the verdicts on each launch that it stands for.

use fastrand::Rng;
use fenceline::verdict::{Property, Verdict};

use crate::kernels::check;
use crate::random;

/// The largest argument, which is past every constant that the kernels compare with.
const LARGEST: u32 = 23;

struct Generator {
    rng: Rng,
    labels: u32,
}

impl Generator {
    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    /// Sets `%p`, and says whether all threads of a block agree on it.
    fn condition(&mut self) -> (String, bool) {
        let (left, largest) = [("%n", 20), ("%n", 3), ("%i", 20), ("%i", 2), ("%b", 2), ("%t", 1), ("%w", 2)]
            [self.rng.usize(..7)];
        let test = format!(
            "setp.{}.u32 %p, {left}, {};",
            self.pick(&["eq", "ne", "lt", "gt"]),
            self.rng.u32(..=largest)
        );
        (test, !["%t", "%w"].contains(&left))
    }

    fn access(&mut self) -> String {
        let operation = |space, address| {
            [format!("st.{space}.u32 [{address}], %t;"), format!("ld.{space}.u32 %v, [{address}];")]
        };
        let (setup, both) = match self.rng.u8(..8) {
            0..3 => (String::new(), operation("shared", self.pick(&["%own", "%own", "%next"]))),
            3 => {
                let stage = format!(
                    "and.b32 %v, {}, 1; mad.lo.u32 %v, %v, 8, {};",
                    self.pick(&["%i", "%w"]),
                    self.pick(&["%own", "%next"])
                );
                (stage, operation("shared", "%v"))
            }
            _ => {
                let index = self.pick(&[
                    "mad.lo.u32 %v, %b, 2, %t;",
                    "mad.lo.u32 %v, %b, 2, %t;",
                    "mad.lo.u32 %v, %i, 2, %t;",
                    "add.u32 %v, %n, %t;",
                    "mov.u32 %v, 5;",
                ]);
                (format!("{index} mad.wide.u32 %x, %v, 4, %a;"), operation("global", "%x"))
            }
        };
        format!("{setup} {}\n", both[self.rng.usize(..2)])
    }

    fn statements(&mut self, depth: u32, is_uniform: bool, exit: Option<&str>) -> String {
        let statement = |_| match self.rng.u8(..12) {
            0..3 if depth > 0 => {
                let ((test, agrees), [other, end]) = (self.condition(), [self.label(), self.label()]);
                let then = self.statements(depth - 1, is_uniform && agrees, exit);
                let otherwise = if self.rng.bool() {
                    self.statements(depth - 1, is_uniform && agrees, exit)
                } else {
                    String::new()
                };
                format!("{test} @%p bra {other};\n{then}bra {end};\n{other}:\n{otherwise}{end}:\n")
            }
            3..5 if depth > 0 && exit.is_none() => {
                let [head, end] = [self.label(), self.label()];
                let (body, step) =
                    (self.statements(depth - 1, is_uniform, Some(&end)), self.pick(&["1", "1", "2"]));
                format!(
                    "mov.u32 %i, 0;\n{head}:\nsetp.ge.u32 %p, %i, %n; @%p bra {end};\n{body}add.u32 %i, %i, {step}; bra {head};\n{end}:\n"
                )
            }
            5 | 6 if is_uniform => "bar.sync 0;\n".to_owned(),
            7 => format!("{}\n", self.pick(&["xor.b32 %w, %w, 1;", "add.u32 %w, %w, 1;", "mov.u32 %w, %t;"])),
            8 if is_uniform && self.rng.bool() && exit.is_some() => {
                format!("bra {};\n", exit.unwrap_or_default())
            }
            _ => self.access(),
        };
        (0..1 + depth as usize / 2 + usize::from(depth != 1)).map(statement).collect()
    }
}

#[test]
fn an_open_launch_is_racy_exactly_if_one_of_its_instances_is() {
    let (mut wrong, mut decided, seeds) = (Vec::new(), 0, random::seeds(60));
    for seed in seeds.clone() {
        let mut generator = Generator { rng: Rng::with_seed(seed), labels: 0 };
        let body = format!("mov.u32 %w, 0;\n{}", generator.statements(2 + seed as u32 % 2, true, None));
        let race = |flags: String| {
            check(&format!("block=2 strict {flags}"), &body).results.remove(&Property::Race).unwrap()
        };
        // A race between two blocks of any grid shows in one that holds every block that an index or a test can single out.
        let (open_grid, grid) = if seed % 3 == 0 { ("", "grid=26") } else { ("grid=1", "grid=1") };
        let open = race(format!("{open_grid} n=0..{LARGEST}"));
        let is_racy = (0..=LARGEST).any(|n| race(format!("{grid} n={n}")) == Verdict::Fails);
        decided += u64::from(open == Verdict::of(!is_racy));
        if open == Verdict::of(is_racy) {
            println!("seed {seed} is {} with `{open_grid}`:\n{body}", open.word(Property::Race));
            wrong.push(seed);
        }
    }
    println!("{decided} of {} were decided", seeds.end - seeds.start);
    assert_eq!(wrong, [0; 0]);
    assert!(decided * 10 >= (seeds.end - seeds.start) * 8);
}
