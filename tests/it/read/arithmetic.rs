//! Integer instructions against Rust's operators, and against the pseudocode of the PTX ISA.

use super::read;
use super::run::run;

type Reference = fn(u64, u64, u64) -> u64;

/// Compares the last function of a module with a reference, on random and boundary values.
fn agree(text: &str, reference: Reference) {
    let (module, mut random) = (read(text), fastrand::Rng::with_seed(1));
    let function = module.functions.last().unwrap();
    for _ in 0..400 {
        let args = [(); 3].map(|()| match random.u8(..5) {
            0 => random.u64(..70),
            1 => random.u64(..4).wrapping_neg(),
            2 => (1u64 << random.u32(..64)) - random.u64(..2),
            _ => random.u64(..),
        });
        assert_eq!(run(function, &args), [reference(args[0], args[1], args[2])], "{args:x?} in {text}");
    }
}

/// PTX that computes `d` (32 bits) or `dd` (64 bits) from `a`, `b`, `c` or `aa`, `bb`, `cc`.
fn ptx(code: &str) -> String {
    format!(
        ".version 8.0\n.func (.reg .b64 dd) f(.reg .b64 aa, .reg .b64 bb, .reg .b64 cc) {{
        .reg .b32 a, b, c, d; .reg .b16 h, g; .reg .pred p, q;
        cvt.u32.u64 a, aa; cvt.u32.u64 b, bb; cvt.u32.u64 c, cc;
        {code}; {} ret; }}",
        if code.contains(" dd,") { "" } else { "cvt.u64.u32 dd, d;" }
    )
}

fn word(value: impl Into<i64>) -> u64 {
    u64::from(value.into() as u32)
}

fn bit_field(a: u64, from: u64, length: u64, signed: bool) -> u64 {
    let (from, length) = (from & 0xff, length & 0xff);
    let sign = if signed && length > 0 { a >> (from + length - 1).min(31) & 1 } else { 0 };
    (0..32).map(|i| (if i < length && from + i <= 31 { a >> (from + i) & 1 } else { sign }) << i).sum()
}

fn permute(a: u64, b: u64, selector: u64) -> u64 {
    let bytes = (b << 32 | a & 0xffff_ffff).to_le_bytes();
    let pick = |nibble: u64| {
        if nibble & 8 == 0 {
            bytes[nibble as usize & 7]
        } else {
            (bytes[nibble as usize & 7] as i8 >> 7) as u8
        }
    };
    (0..4).map(|i| u64::from(pick(selector >> (4 * i))) << (8 * i)).sum()
}

#[test]
fn ptx_integer_instructions_are_exact() {
    let table: &[(&str, Reference)] = &[
        ("add.sat.s32 d, a, b", |a, b, _| word((a as i32).saturating_add(b as i32))),
        ("sub.sat.s32 d, a, b", |a, b, _| word((a as i32).saturating_sub(b as i32))),
        ("mul.hi.s32 d, a, b", |a, b, _| word((i64::from(a as i32) * i64::from(b as i32)) >> 32)),
        ("mul.hi.u64 dd, aa, bb", |a, b, _| ((u128::from(a) * u128::from(b)) >> 64) as u64),
        ("mul.hi.s64 dd, aa, bb", |a, b, _| ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64),
        ("mad.wide.s32 dd, a, b, cc", |a, b, c| {
            c.wrapping_add_signed(i64::from(a as i32) * i64::from(b as i32))
        }),
        ("mul24.hi.u32 d, a, b", |a, b, _| ((a & 0xff_ffff) * (b & 0xff_ffff)) >> 16),
        ("sad.s32 d, a, b, c", |a, b, c| word((a as i32).abs_diff(b as i32).wrapping_add(c as u32))),
        ("max.relu.s32 d, a, b", |a, b, _| word((a as i32).max(b as i32).max(0))),
        ("shr.s32 d, a, b", |a, b, _| word(a as i32 >> (b as u32).min(31))),
        ("shl.b64 dd, aa, b", |a, b, _| a.checked_shl(b as u32).unwrap_or(0)),
        ("mov.b32 {h, _}, a; shr.u16 h, h, b; cvt.u32.u16 d, h", |a, b, _| {
            word((a as u16).checked_shr(b as u32).unwrap_or(0))
        }),
        ("mov.b32 {h, g}, a; mov.b32 d, {g, h}", |a, _, _| word((a as u32).rotate_left(16))),
        ("shf.l.wrap.b32 d, a, b, c", |a, b, c| ((b << 32 | word(a as u32)) << (c & 31)) >> 32),
        ("shf.r.clamp.b32 d, a, b, c", |a, b, c| {
            word(((b << 32 | word(a as u32)) >> (c as u32).min(32)) as u32)
        }),
        ("popc.b64 d, aa", |a, _, _| word(a.count_ones())),
        ("clz.b32 d, a", |a, _, _| word((a as u32).leading_zeros())),
        ("brev.b64 dd, aa", |a, _, _| a.reverse_bits()),
        ("bfind.s32 d, a", |a, _, _| word((a as i32 ^ a as i32 >> 31).checked_ilog2().unwrap_or(u32::MAX))),
        ("bfe.u32 d, a, b, c", |a, b, c| bit_field(a, b, c, false)),
        ("bfe.s32 d, a, b, c", |a, b, c| bit_field(a, b, c, true)),
        ("bfi.b32 d, a, b, c, 5", |a, b, c| {
            (0..32u64)
                .map(|i| {
                    (if (c & 0xff..(c & 0xff) + 5).contains(&i) { a >> (i - (c & 0xff)) } else { b >> i } & 1)
                        << i
                })
                .sum()
        }),
        ("szext.wrap.s32 d, a, b", |a, b, _| bit_field(a, 0, b & 31, true)),
        ("prmt.b32 d, a, b, c", permute),
        ("prmt.b32.f4e d, a, b, c", |a, b, c| word(((b << 32 | word(a as u32)) >> (8 * (c & 3))) as u32)),
        ("lop3.b32 d, a, b, c, (0xF0 & 0xCC) ^ ~0xAA", |a, b, c| word((a & b ^ !c) as u32)),
        ("lop3.b32 d, a, b, c, 0xE8", |a, b, c| word((a & b | b & c | a & c) as u32)),
        ("dp4a.s32.u32 d, a, b, c", |a, b, c| {
            word((0..4).fold(c as i32, |sum, i| {
                sum.wrapping_add(i32::from((a >> (8 * i)) as i8) * i32::from((b >> (8 * i)) as u8))
            }))
        }),
        ("cvt.sat.u8.s32 d, a", |a, _, _| word((a as i32).clamp(0, 255))),
        ("cvt.sat.s32.u64 d, aa", |a, _, _| a.min(i32::MAX as u64)),
        ("cvt.s8.u32 d, a", |a, _, _| word(a as i8)),
        ("slct.b32.s32 d, a, b, c", |a, b, c| word(if c as i32 >= 0 { a } else { b } as u32)),
        ("set.hs.u32.u32 d, a, b", |a, b, _| word(-i32::from(a as u32 >= b as u32))),
        ("setp.ne.u32 p, c, 0; setp.lt.and.s32 p|q, a, b, !p; selp.b32 d, 1, 0, q", |a, b, c| {
            u64::from(a as i32 >= b as i32 && c as u32 == 0)
        }),
        ("mov.b32 d, 7; setp.gt.u32 p, a, b; @!p add.u32 d, d, c", |a, b, c| {
            word(if a as u32 > b as u32 { 7 } else { (c as u32).wrapping_add(7) })
        }),
        ("add.cc.u64 dd, aa, bb; addc.u64 dd, cc, 0", |a, b, c| {
            c.wrapping_add(a.overflowing_add(b).1.into())
        }),
        ("sub.cc.u64 dd, aa, bb; subc.u64 dd, cc, 0", |a, b, c| c.wrapping_sub((a < b).into())),
        (
            "{ .local .align 8 .b8 m[16]; st.local.v2.b64 [m], {aa, bb}; ld.local.s16 d, [m + 2 * 4 + 2]; }",
            |_, b, _| word((b >> 16) as i16),
        ),
        ("{ .reg .v2 .b32 v; mov.b32 v.x, a; mov.b32 v.y, b; mov.b64 dd, v; }", |a, b, _| {
            b << 32 | word(a as u32)
        }),
        (
            "and.b32 a, a, 1; $table: .branchtargets L0, L1; brx.idx a, $table; L0: mov.b32 d, b; bra L2; L1: mov.b32 d, c; L2: ",
            |a, b, c| word([b, c][a as usize & 1] as u32),
        ),
    ];
    table.iter().for_each(|&(code, reference)| agree(&ptx(code), reference));
}

#[test]
fn llvm_integer_instructions_are_exact() {
    const WIDE: &str = "%x = sext i64 %a to i128; %y = sext i64 %b to i128";
    let table: &[(&str, Reference)] = &[
        ("%d = call i64 @llvm.cttz.i64(i64 %a, i1 false)", |a, _, _| word(a.trailing_zeros())),
        ("%d = call i64 @llvm.bswap.i64(i64 %a)", |a, _, _| a.swap_bytes()),
        ("%d = call i64 @llvm.fshr.i64(i64 %a, i64 %b, i64 %c)", |a, b, c| {
            ((u128::from(a) << 64 | u128::from(b)) >> (c % 64)) as u64
        }),
        ("%d = call i64 @llvm.usub.sat.i64(i64 %a, i64 %b)", |a, b, _| a.saturating_sub(b)),
        ("%d = call i64 @llvm.scmp.i64.i64(i64 %a, i64 %b)", |a, b, _| (a as i64).cmp(&(b as i64)) as u64),
        (
            "%x = trunc i64 %a to i7; %y = call i7 @llvm.bitreverse.i7(i7 %x); %d = zext i7 %y to i64",
            |a, _, _| a.reverse_bits() >> 57,
        ),
        (
            "%x = call {i64, i1} @llvm.smul.with.overflow.i64(i64 %a, i64 %b); %y = extractvalue {i64, i1} %x, 1; %d = zext i1 %y to i64",
            |a, b, _| (a as i64).overflowing_mul(b as i64).1.into(),
        ),
        ("WIDE; %z = mul i128 %x, %y; %s = ashr i128 %z, 70; %d = trunc i128 %s to i64", |a, b, _| {
            ((i128::from(a as i64) * i128::from(b as i64)) >> 70) as u64
        }),
        (
            "WIDE; %z = shl i128 %x, 3; %s = sub i128 %z, %y; %p = icmp sle i128 %s, -5; %d = zext i1 %p to i64",
            |a, b, _| (i128::from(a as i64) * 8 - i128::from(b as i64) <= -5).into(),
        ),
        (
            "%v = bitcast i64 %a to <4 x i16>; %i = and i64 %b, 3; %e = extractelement <4 x i16> %v, i64 %i; %d = sext i16 %e to i64",
            |a, b, _| (a >> (16 * (b & 3))) as i16 as u64,
        ),
        (
            "%v = bitcast i64 %a to <2 x i32>; %w = shufflevector <2 x i32> %v, <2 x i32> splat (i32 9), <2 x i32> <i32 1, i32 2>; %d = bitcast <2 x i32> %w to i64",
            |a, _, _| 9 << 32 | a >> 32,
        ),
        (
            "%p = inttoptr i64 %a to ptr; %i = trunc i64 %b to i32; %q = getelementptr {i8, [3 x <3 x i16>]}, ptr %p, i32 %i, i32 1, i64 2; %d = ptrtoint ptr %q to i64",
            |a, b, _| a.wrapping_add_signed(32 * i64::from(b as i32) + 8 + 16),
        ),
        (
            "%m = alloca [2 x i64]; %n = alloca i64; store i64 %a, ptr %m; %u = getelementptr i8, ptr %m, i64 8; store i64 %b, ptr %u; %h = getelementptr i8, ptr %m, i64 3; call void @llvm.memcpy.p0.p0.i64(ptr %n, ptr %h, i64 8, i1 false); %d = load i64, ptr %n",
            |a, b, _| a >> 24 | b << 40,
        ),
        (
            "%d = call i64 asm \"{ .reg .b64 t\\3B xor.b64 t, $0, $2\\3B add.s64 $0, t, $3\\3B }\", \"=l,0,l,n\"(i64 %a, i64 %b, i32 -2)",
            |a, b, _| (a ^ b).wrapping_sub(2),
        ),
    ];
    for &(code, reference) in table {
        let code = code.replace("WIDE", WIDE).replace("; ", "\n");
        agree(&format!("define i64 @f(i64 %a, i64 %b, i64 %c) {{\n{code}\nret i64 %d\n}}"), reference);
    }
}

#[test]
fn phis_are_assigned_at_once_and_keep_their_value_after_the_loop() {
    let text = "define i64 @f(i64 %a, i64 %b, i64 %c) {
        entry:
          %trips = and i64 %c, 7
          br label %loop
        exit:
          %d = sub i64 %x, %y
          ret i64 %d
        loop:
          %x = phi i64 [ %a, %entry ], [ %y, %loop ]
          %y = phi i64 [ %b, %entry ], [ %x, %loop ]
          %i = phi i64 [ 0, %entry ], [ %next, %loop ]
          %next = add i64 %i, 1
          %more = icmp ult i64 %i, %trips
          br i1 %more, label %loop, label %exit
        }";
    agree(text, |a, b, c| if c % 2 == 0 { a.wrapping_sub(b) } else { b.wrapping_sub(a) });
}

#[test]
fn a_copy_from_the_previous_trip_is_not_replaced_by_its_original() {
    let code =
        "mov.b32 c, 0; again: { .reg .b32 now, before; add.u32 now, a, c; setp.eq.u32 p, c, 1; @p bra out;
        mov.b32 before, now; add.u32 c, c, 1; bra again; out: mov.b32 d, before; }";
    agree(&ptx(code), |a, _, _| word(a as u32));
}

#[test]
fn calls_are_inlined_and_locals_behind_pointers_become_registers() {
    let text = "define void @add_to(ptr %to, i64 %by) {
          %slot = alloca ptr
          store ptr %to, ptr %slot
          %at = load ptr, ptr %slot
          %old = load i64, ptr %at
          %new = add i64 %old, %by
          store i64 %new, ptr %at
          ret void
        }
        define i64 @own_copy(ptr byval(i64) %copy) {
          call void @add_to(ptr %copy, i64 1)
          %value = load i64, ptr %copy
          ret i64 %value
        }
        define i64 @f(i64 %a, i64 %b, i64 %c) {
          %sum = alloca i64
          store i64 %a, ptr %sum
          %more = call i64 @own_copy(ptr byval(i64) %sum)
          call void @add_to(ptr %sum, i64 %more)
          %d = load i64, ptr %sum
          ret i64 %d
        }";
    agree(text, |a, _, _| a.wrapping_mul(2).wrapping_add(1));
}

#[test]
fn structured_control_flow_computes_what_it_says() {
    let module = read(include_str!("../inputs/structured.mlir"));
    assert_eq!([1, 6, 27].map(|start| run(&module.functions[0], &[start])), [[0, 0], [8, 1], [111, 37]]);
}
