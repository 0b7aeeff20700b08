//! Random programs that can be written both as a PTX kernel and as a litmus test.
//!
//! The kernel has one or two blocks of two warps, or one block on each of two PEs. Only the first two lanes
//! of a warp do anything but wait at barriers, and the litmus test lists only those that do.

mod generate;

use std::fmt::Write;

use itertools::Itertools;

pub use generate::{Family, program};

/// A thread: bit 0 is its lane, bit 1 its warp, and bit 2 its block or PE.
type Role = u8;

/// The number of 16-byte cells in each array, and of mbarriers.
const CELLS: usize = 8;

/// The threads that take a step: those whose role, shifted right by `shift`, is `number`.
#[derive(Clone, Copy)]
struct Who {
    shift: u8,
    number: u8,
}

impl Who {
    const ALL: Self = Self { shift: 3, number: 0 };

    fn thread(role: Role) -> Self {
        Self { shift: 0, number: role }
    }

    fn warp(role: Role) -> Self {
        Self { shift: 1, number: role >> 1 }
    }

    fn block(role: Role) -> Self {
        Self { shift: 2, number: role >> 2 }
    }
}

enum Line {
    Instruction(String),
    /// Repeats instructions until a predicate is true.
    Until(Vec<String>, String),
    Assert(String),
    /// A function, with its arguments and their widths.
    Call(String, Vec<(String, u8)>),
    If(String, Vec<Line>),
    Only(Who, Vec<Line>),
    /// Runs as often as the kernel's argument says, with the trip in `%trip`.
    Loop(Vec<Line>),
}

/// How the two blocks are related.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    OneBlock,
    Grid,
    Cluster,
    Pes,
}

pub struct Program {
    pub shape: Shape,
    lines: Vec<Line>,
    /// The number of registers `%rN` and of predicates `%pN`.
    registers: usize,
}

fn visit<'a>(lines: &'a [Line], each: &mut impl FnMut(&'a Line)) {
    for line in lines {
        each(line);
        if let Line::If(_, inner) | Line::Only(_, inner) | Line::Loop(inner) = line {
            visit(inner, each);
        }
    }
}

impl Program {
    fn any(&self, wanted: impl Fn(&Line) -> bool) -> bool {
        let mut found = false;
        visit(&self.lines, &mut |line| found |= wanted(line));
        found
    }

    pub fn has_loop(&self) -> bool {
        self.any(|line| matches!(line, Line::Loop(_)))
    }

    /// The program as a litmus test, for one trip count.
    pub fn litmus(&self, trips: u64) -> String {
        let thread = |role: Role| {
            let acts =
                self.any(|line| matches!(line, Line::Only(who, _) if who.shift == 0 && who.number == role));
            (acts || role & 1 == 0)
                .then(|| format!("thread t{role} {{\n{}}}\n", litmus_lines(&self.lines, role, trips)))
        };
        let warp = |first: Role| format!("warp {{\n{}}}\n", (first..first + 2).filter_map(thread).join(""));
        let block = |first: Role| format!("block {{\n{}{}}}\n", warp(first), warp(first + 2));
        let (space, tree) = match self.shape {
            Shape::OneBlock => ("global", block(0)),
            Shape::Grid => ("global", block(0) + &block(4)),
            Shape::Cluster => ("global", format!("cluster {{\n{}{}}}\n", block(0), block(4))),
            Shape::Pes => ("symmetric", format!("pe {{\n{}}}\npe {{\n{}}}\n", block(0), block(4))),
        };
        let (model, words) = (if self.shape == Shape::Pes { "nvshmem" } else { "ptx" }, 2 * CELLS);
        format!(
            "model {model}\n{space} u64 g[{words}], f[{words}]\nshared u64 s[{words}], m[{words}]\n{tree}"
        )
    }

    /// The program as a kernel whose argument is the trip count.
    pub fn ptx(&self) -> String {
        let mut text = ".version 8.6\n.target sm_90a\n.address_size 64\n".to_owned();
        let mut calls = vec![("__assertfail", vec![64, 64, 32, 64, 64])];
        visit(&self.lines, &mut |line| {
            if let Line::Call(name, arguments) = line {
                calls.push((name, arguments.iter().map(|argument| argument.1).collect()));
            }
        });
        for (name, widths) in calls.into_iter().unique() {
            let mut parameters =
                widths.iter().enumerate().map(|(index, width)| format!(".param .b{width} a{index}"));
            _ = writeln!(text, ".extern .func {name}({});", parameters.join(", "));
        }
        for (space, name) in [("global", "g"), ("global", "f"), ("shared", "s"), ("shared", "m")] {
            _ = writeln!(text, ".{space} .align 16 .b8 {name}[{}];", 16 * CELLS);
        }
        let block = match self.shape {
            Shape::Pes => {
                text += ".extern .func (.param .b32 pe) nvshmem_my_pe();\n";
                "{\n.param .b32 pe;\ncall.uni (pe), nvshmem_my_pe, ();\nld.param.b32 %who, [pe];\n}"
            }
            _ => "mov.u32 %who, %ctaid.x;",
        };
        let count = self.registers + 1;
        _ = write!(
            text,
            ".visible .entry twin(.param .u32 trips) {{\n.reg .b64 %r<{count}>, %trip, %trips;\n.reg .pred %p<{count}>, %skip;\n\
             .reg .b32 %me, %who, %parity;\n{block}\nmov.u32 %me, %tid.x;\nmad.lo.u32 %me, %who, 64, %me;\n"
        );
        ptx_lines(&self.lines, &mut text);
        text + "ret;\n}\n"
    }
}

fn litmus_lines(lines: &[Line], role: Role, trips: u64) -> String {
    let one = |line: &Line| match line {
        Line::Instruction(text) => format!("{text}\n"),
        Line::Until(body, done) => format!("do {{ {} }} while !{done}\n", body.join("; ")),
        Line::Assert(holds) => format!("assert {holds}\n"),
        Line::Call(name, arguments) => {
            format!("{name}({})\n", arguments.iter().map(|argument| &argument.0).join(", "))
        }
        Line::If(holds, inner) => format!("if {holds} {{\n{}}}\n", litmus_lines(inner, role, trips)),
        Line::Only(who, inner) if role >> who.shift == who.number => litmus_lines(inner, role, trips),
        Line::Only(..) => String::new(),
        Line::Loop(inner) => {
            format!(
                "for %trip in 0..{trips} {{\n%parity = %trip & 1\n{}}}\n",
                litmus_lines(inner, role, trips)
            )
        }
    };
    lines.iter().map(one).collect()
}

fn ptx_call(name: &str, arguments: &[(String, u8)]) -> String {
    let pass = |(index, (value, width)): (usize, &(String, u8))| {
        format!(".param .b{width} a{index};\nst.param.b{width} [a{index}], {value};\n")
    };
    let names = (0..arguments.len()).map(|index| format!("a{index}")).join(", ");
    format!("{{\n{}call.uni {name}, ({names});\n}}\n", arguments.iter().enumerate().map(pass).join(""))
}

fn ptx_lines(lines: &[Line], text: &mut String) {
    for line in lines {
        let label = format!("L{}", text.len());
        let skipping = |text: &mut String, test: String, inner: &[Line]| {
            _ = writeln!(text, "{test} bra {label};");
            ptx_lines(inner, text);
            _ = writeln!(text, "{label}:");
        };
        match line {
            Line::Instruction(instruction) => _ = writeln!(text, "{instruction};"),
            Line::Until(body, done) => {
                _ = writeln!(text, "{label}:\n{};\n@!{done} bra {label};", body.join(";\n"))
            }
            Line::Assert(holds) => {
                let call =
                    ptx_call("__assertfail", &[64, 64, 32, 64, 64].map(|width| ("0".to_owned(), width)));
                _ = writeln!(text, "@{holds} bra {label};\n{call}exit;\n{label}:");
            }
            Line::Call(name, arguments) => *text += &ptx_call(name, arguments),
            Line::If(holds, inner) => skipping(text, format!("@!{holds}"), inner),
            Line::Only(Who { shift: 3, .. }, inner) => ptx_lines(inner, text),
            Line::Only(Who { shift, number }, inner) => {
                let (bits, wanted) =
                    if *shift == 0 { (0, number / 2 * 32 + number % 2) } else { (shift + 4, *number) };
                skipping(
                    text,
                    format!("shr.u32 %who, %me, {bits};\nsetp.ne.u32 %skip, %who, {wanted};\n@%skip"),
                    inner,
                );
            }
            Line::Loop(inner) => {
                _ = writeln!(
                    text,
                    "ld.param.u32 %who, [trips];\ncvt.u64.u32 %trips, %who;\nmov.u64 %trip, 0;\n{label}:\n\
                     setp.ge.u64 %skip, %trip, %trips;\n@%skip bra {label}_end;\ncvt.u32.u64 %parity, %trip;\nand.b32 %parity, %parity, 1;"
                );
                ptx_lines(inner, text);
                _ = writeln!(text, "add.u64 %trip, %trip, 1;\nbra {label};\n{label}_end:");
            }
        }
    }
}
