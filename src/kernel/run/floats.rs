//! The common floating-point operations, on numbers, so that a witness can pass a branch on one.

/// The result of the function with this name, in LLVM's words or PTX's, on arguments of `width` bits.
/// There is none for other functions, other rounding modes, or values on which GPUs differ.
pub fn interpret(name: &str, args: &[u64], width: u8) -> Option<u64> {
    let words: Vec<&str> = name.trim_start_matches("llvm.").split('.').collect();
    let is_plain = |word: &&str| {
        matches!(*word, "rn" | "ftz" | "true" | "false")
            || word.trim_start_matches("Float").trim_start_matches('f').parse() == Ok(width)
    };
    let read = |&bits: &u64| match width {
        32 => Some(f32::from_bits(bits as u32)).filter(|x| !x.is_nan() && !x.is_subnormal()).map(f64::from),
        64 => Some(f64::from_bits(bits)).filter(|x| !x.is_nan()),
        _ => None,
    };
    let args: Vec<f64> = args.iter().map(read).collect::<Option<_>>()?;
    if let (["fcmp" | "setp", relation, rest @ ..], &[a, b]) = (&words[..], &args[..]) {
        let holds = match relation.trim_start_matches(['o', 'u']).trim_end_matches('u') {
            "eq" => a == b,
            "ne" => a != b,
            "lt" => a < b,
            "le" => a <= b,
            "gt" => a > b,
            "ge" => a >= b,
            _ => return None,
        };
        return rest.iter().all(is_plain).then_some(holds.into());
    }
    // Doubles have enough digits that rounding these results again gives the rounded float.
    let result = match (words[0].strip_prefix('f').unwrap_or(words[0]), &args[..]) {
        ("add", &[a, b]) => a + b,
        ("sub", &[a, b]) => a - b,
        ("mul", &[a, b]) => a * b,
        ("div", &[a, b]) => a / b,
        ("min" | "minnum", &[a, b]) => a.min(b),
        ("max" | "maxnum", &[a, b]) => a.max(b),
        ("neg", &[a]) => -a,
        ("abs", &[a]) => a.abs(),
        ("ma" | "muladd", &[a, b, c]) if width == 32 => (a as f32).mul_add(b as f32, c as f32).into(),
        _ => return None,
    };
    let bits = if width == 32 { (result as f32).to_bits().into() } else { result.to_bits() };
    (words[1..].iter().all(is_plain) && read(&bits).is_some()).then_some(bits)
}
