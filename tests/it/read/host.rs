//! The launch, as host code gives it.

use fenceline::program::{Argument, Launch};

use super::read;

/// The launches of a `main` with this body, in which `LAUNCH n` passes `%buffer` and `n` to a grid of `n` blocks.
fn launches(body: &str) -> Vec<Launch> {
    let launch = |line: &str| match line.trim().strip_prefix("LAUNCH ") {
        Some(n) => format!("call void @launch(ptr %buffer, i64 {n})"),
        None => line.to_owned(),
    };
    let body = body.lines().map(launch).collect::<Vec<_>>().join("\n");
    let text = format!(
        r#"target triple = "x86_64-unknown-linux-gnu"
        define ptx_kernel void @_Z1kPi4pair(ptr %data, ptr byval({{i32, i64}}) %pair) {{
          ret void
        }}
        define void @_Z16__device_stub__kPi4pair() {{
          ret void
        }}
        define void @launch(ptr %buffer, i64 %n) {{
          %data = alloca ptr
          %pair = alloca {{i32, i64}}
          %args = alloca [2 x ptr]
          store ptr %buffer, ptr %data
          %fields = insertvalue {{i32, i64}} {{i32 7, i64 0}}, i64 %n, 1
          store {{i32, i64}} %fields, ptr %pair
          %first = insertvalue [2 x ptr] poison, ptr %data, 0
          %both = insertvalue [2 x ptr] %first, ptr %pair, 1
          store [2 x ptr] %both, ptr %args
          %grid = or i64 %n, 4294967296
          call i32 @cudaLaunchKernel(ptr @_Z16__device_stub__kPi4pair, i64 %grid, i32 1, i64 4294967328, i32 1, ptr %args, i64 0, ptr null)
          ret void
        }}
        define i32 @main(i32 %argc) {{
        entry:
          %buffer = call ptr @calloc(i64 4096, i64 4)
          {body}
          ret i32 0
        }}"#
    );
    read(&text).launches
}

#[test]
fn arguments_and_struct_fields_come_through_the_runtime() {
    let [first, second] = &launches("LAUNCH 3\nLAUNCH 5")[..] else { panic!("there are two launches") };
    assert_eq!((first.grid, first.block), (Some([3, 1, 1]), Some([32, 1, 1])));
    assert!(matches!(
        first.arguments[0],
        Argument::Buffer { offset: 0, size: Some(16384), zeroed: true, .. }
    ));
    assert_eq!(first.arguments[1..], [Argument::Value(7), Argument::Value(3)]);
    assert!(
        matches!(second.arguments[0], Argument::Buffer { zeroed: false, .. }),
        "the first kernel may have written it"
    );
}

#[test]
fn what_depends_on_the_programs_input_is_unknown() {
    let found = launches(
        "%given = icmp sgt i32 %argc, 1
         br i1 %given, label %big, label %go
         big: br label %go
         go: %n = phi i64 [1, %entry], [9, %big]
         LAUNCH %n",
    );
    let [only] = &found[..] else { panic!("{found:?}") };
    assert_eq!((only.grid, only.block), (None, Some([32, 1, 1])));
    assert_eq!(only.arguments[1..], [Argument::Value(7), Argument::Unknown]);
}

#[test]
fn the_number_of_pes_is_known_only_if_the_host_insists() {
    let pes = |test: &str| {
        let body = format!(
            "%pes = call i32 @nvshmem_n_pes()\n%bad = icmp {test}\nbr i1 %bad, label %stop, label %go\nstop: call void @exit(i32 1)\nunreachable\ngo:\nLAUNCH 1"
        );
        launches(&body)[0].pes
    };
    assert_eq!(
        [pes("ne i32 %pes, 3"), pes("slt i32 %pes, 2"), pes("slt i32 %pes, 1")],
        [Some(3), Some(2), None]
    );
}
