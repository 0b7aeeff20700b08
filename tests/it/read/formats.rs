//! Whole inputs, in each format and as people save them.

use fenceline::program::Module;
use fenceline::read::is_compiler_output;
use fenceline::source::Source;

use super::read;

const OLD_LLVM: &str = include_str!("../inputs/llvm-3.2.ll");
const GPU_MLIR: &str = include_str!("../inputs/gpu.mlir");
const NVVM_MLIR: &str = include_str!("../inputs/nvvm.mlir");
const PTX: &str = include_str!("../inputs/calls.ptx");
pub const ALL: [&str; 4] = [OLD_LLVM, GPU_MLIR, NVVM_MLIR, PTX];

/// The source positions of the operations, innermost first.
fn positions(module: &Module) -> Vec<String> {
    let operations = module.kernels().flat_map(|kernel| kernel.instructions());
    let operations = operations.filter(|own| matches!(own.kind, fenceline::program::Kind::Machine { .. }));
    let chain = |first| {
        std::iter::successors(Some(first), |inner: &&fenceline::program::Position| {
            Some(&module.positions[inner.inlined_at?.0 as usize])
        })
    };
    let describe = |first| {
        chain(first)
            .map(|at| format!("{}:{}:{}", at.file, at.line, at.column))
            .collect::<Vec<_>>()
            .join(" in ")
    };
    operations.filter_map(|operation| module.position(operation.site)).map(describe).collect()
}

#[test]
fn listings() {
    for (name, text) in ["old_llvm", "gpu_mlir", "nvvm_mlir", "ptx"].into_iter().zip(ALL) {
        let module = read(text);
        insta::assert_snapshot!(name, format!("{module}{}", positions(&module).join("\n")));
    }
}

#[test]
fn positions_follow_calls_that_are_inlined_here_or_by_the_compiler() {
    let module = read(
        r#"define void @put(ptr %p) !dbg !2 {
          store i32 0, ptr %p, !dbg !4
          ret void
        }
        define ptx_kernel void @k(ptr %0) !dbg !3 {
            #dbg_value(ptr %0, !7, !DIExpression(), !6)
          call void @put(ptr %0), !dbg !6
          ret void
        }
        !0 = !DIFile(filename: "k.cu", directory: "/")
        !1 = !DIFile(filename: "put.h", directory: "/")
        !2 = distinct !DISubprogram(name: "put", file: !1, flags: DIFlagPrototyped | DIFlagPublic)
        !3 = distinct !DISubprogram(name: "k", scope: !0, file: !0)
        !4 = !DILocation(line: 2, column: 3, scope: !2, inlinedAt: !5)
        !5 = !DILocation(line: 7, scope: !2)
        !6 = !DILocation(line: 20, column: 5, scope: !3)
        !7 = !DILocalVariable(name: "out", arg: 1, scope: !3, file: !0, line: 19)"#,
    );
    assert_eq!(positions(&module), ["put.h:2:3 in put.h:7:0 in k.cu:20:5"]);
    assert_eq!(module.functions[1].params[0].name, "out");
}

#[test]
fn line_ends_tabs_and_a_byte_order_mark_change_nothing() {
    for text in ALL {
        let saved = format!("\u{feff}{}", text.replace("  ", "\t").replace('\n', " \r\n"));
        let source = Source::read("input".to_owned(), saved.as_bytes()).unwrap();
        assert_eq!(fenceline::read::module(&source).unwrap().to_string(), read(text).to_string());
    }
}

#[test]
fn text_above_a_module_is_passed_over_with_a_note() {
    for text in ALL {
        let pasted = read(&format!("Why does this race?\n```\n{text}```\nThanks.\n"));
        assert_eq!(pasted.to_string(), read(&format!("\n\n{text}")).to_string());
        assert!(pasted.notes[0].contains("passed over"), "{:?}", pasted.notes);
        assert_eq!(read(text).notes, Vec::<String>::new());
    }
}

#[test]
fn no_litmus_test_is_taken_for_compiler_output() {
    let tests =
        walkdir::WalkDir::new(concat!(env!("CARGO_MANIFEST_DIR"), "/litmus")).into_iter().map(Result::unwrap);
    let tests: Vec<_> = tests.filter(|entry| entry.file_type().is_file()).collect();
    assert!(!tests.is_empty());
    tests
        .iter()
        .for_each(|test| assert!(!is_compiler_output(&Source::open(test.path()).unwrap()), "{test:?}"));
    ALL.iter().for_each(|text| assert!(is_compiler_output(&Source::new("input", *text))));
}
