//! NVSHMEM's rules in kernels, where a litmus twin cannot state them or goes by the letter.

use fenceline::check::{self, Settings};
use fenceline::kernel::{self, Extent};
use fenceline::source::Source;
use fenceline::verdict::Property;

const DECLARATIONS: &str = r#"target triple = "nvptx64-nvidia-cuda"
declare i32 @nvshmem_my_pe()
declare void @nvshmem_fence()
declare void @nvshmem_int_p(ptr, i32, i32)
declare void @nvshmem_int_get(ptr, ptr, i64, i32)
declare void @nvshmem_int_get_nbi(ptr, ptr, i64, i32)
declare void @nvshmem_int_atomic_set(ptr, i32, i32)
declare void @nvshmem_float_atomic_set(ptr, float, i32)
declare void @nvshmem_float_put_signal(ptr, ptr, i64, ptr, i64, i32, i32)
declare i64 @nvshmem_signal_wait_until(ptr, i32, i64)
declare void @nvshmem_int_wait_until(ptr, i32, i32)
declare i32 @nvshmem_int_sum_reduce(i32, ptr, ptr, i64)
declare i32 @nvshmem_int_broadcast(i32, ptr, ptr, i64, i32)
"#;
const SIGNAL: &str = "call void @nvshmem_int_atomic_set(ptr %flag, i32 1, i32 1)";
const WAIT: &str = "call void @nvshmem_int_wait_until(ptr %flag, i32 0, i32 1)";
const LOAD: &str = "%value = load i32, ptr %data";
const STORE: &str = "store i32 1, ptr %data";

/// Whether a kernel races in which PE 0 and PE 1 each run some lines.
fn races(first: &[&str], second: &[&str]) -> &'static str {
    let text = format!(
        "{DECLARATIONS}define ptx_kernel void @kernel(ptr %data, ptr %flag, ptr %other) {{\n%own = alloca i32\n\
         %pe = call i32 @nvshmem_my_pe()\n%is_first = icmp eq i32 %pe, 0\nbr i1 %is_first, label %first, label %second\n\
         first:\n{}\nret void\nsecond:\n{}\nret void\n}}\n",
        first.join("\n"),
        second.join("\n")
    );
    let one = Some(Extent([1; 3]));
    let arguments = vec!["1=zeros".parse().unwrap()];
    let kernel = kernel::Options { arguments, pes: Some(2), grid: one, block: one, ..Default::default() };
    let reports =
        check::check(&Source::new("k.ll", text), &Settings { kernel, ..Settings::default() }).unwrap();
    reports[0].outcome().results[&Property::Race].word(Property::Race)
}

#[test]
fn a_signal_vouches_for_earlier_reads_but_for_stores_only_after_a_fence() {
    let put = "call void @nvshmem_int_p(ptr %data, i32 7, i32 0)";
    assert_eq!(races(&[LOAD, SIGNAL], &[WAIT, put]), "race-free");
    assert_eq!(races(&[STORE, SIGNAL], &[WAIT, put]), "racy");
    assert_eq!(races(&[STORE, "call void @nvshmem_fence()", SIGNAL], &[WAIT, put]), "race-free");
}

#[test]
fn transfers_race_even_if_they_write_one_value() {
    let put = "call void @nvshmem_int_p(ptr %data, i32 7, i32 1)";
    assert_eq!(races(&[put, put], &[]), "racy");
}

#[test]
fn atomics_of_two_types_race() {
    assert_eq!(races(&[SIGNAL], &[SIGNAL]), "race-free");
    let put =
        "call void @nvshmem_float_put_signal(ptr %data, ptr %other, i64 1, ptr %flag, i64 1, i32 9, i32 1)";
    assert_eq!(
        races(&[put], &["call i64 @nvshmem_signal_wait_until(ptr %flag, i32 0, i64 1)", LOAD]),
        "race-free"
    );
    assert_eq!(
        races(&[SIGNAL], &["call void @nvshmem_float_atomic_set(ptr %flag, float 1.0, i32 1)"]),
        "racy"
    );
}

#[test]
fn a_get_into_a_local_variable_still_reads_its_source() {
    assert_eq!(races(&["call void @nvshmem_int_get(ptr %own, ptr %data, i64 1, i32 1)"], &[STORE]), "racy");
    assert_eq!(races(&["call void @nvshmem_int_get_nbi(ptr %own, ptr %data, i64 1, i32 1)"], &[]), "unknown");
}

#[test]
fn a_collective_is_no_barrier() {
    let reduce = "call i32 @nvshmem_int_sum_reduce(i32 0, ptr %other, ptr %data, i64 1)";
    let put = "call void @nvshmem_int_p(ptr %data, i32 7, i32 1)";
    assert_eq!(races(&[reduce, STORE], &[reduce, LOAD]), "race-free");
    assert_eq!(races(&[reduce, put], &[reduce]), "racy");
    let broadcast = "call i32 @nvshmem_int_broadcast(i32 0, ptr %other, ptr %flag, i64 1, i32 0)";
    assert_eq!(races(&[broadcast, put], &[STORE, broadcast]), "racy");
}
