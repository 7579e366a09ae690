//! The memory that a built-in function moves. Oclgrind only counts its calls, by their mangled name.

/// The bytes that one call loads from an address space, or stores to it. `None` if the name does not say.
pub fn bytes_moved(function: &str, space: u8, is_store: bool) -> Option<f64> {
    if let Some(intrinsic) = function.strip_prefix("llvm.mem") {
        // As in `llvm.memcpy.p1i8.p3i8.i64`: the destination, and then any source.
        let mut pointers = intrinsic.split('.').filter_map(|part| part.strip_prefix('p'));
        let pointer = pointers.nth((!is_store).into()).and_then(|it| it.bytes().next());
        return (pointer != Some(b'0' + space)).then_some(0.0);
    }
    let Some((name, parameters)) = demangle(function) else { return Some(0.0) };
    let is_vector = name.starts_with("vload") || name.starts_with("vstore");
    let pointee = match parameters.split_once(&format!("PU3AS{space}")) {
        Some((_, pointee)) => pointee,
        None if space == 0 && is_vector && !parameters.contains("U3AS") => {
            parameters.rsplit_once('P')?.1
        }
        None if parameters.contains(&format!("U3AS{space}")) => return None,
        None => return Some(0.0),
    };
    let element = match pointee.trim_start_matches(['K', 'V', 'r']).as_bytes() {
        [b'a' | b'c' | b'h', ..] => Some(1.0),
        [b's' | b't', ..] | [b'D', b'h', ..] => Some(2.0),
        [b'i' | b'j' | b'f', ..] => Some(4.0),
        [b'l' | b'm' | b'd', ..] => Some(8.0),
        _ => None,
    };
    match name {
        "prefetch" => Some(0.0),
        _ if is_vector && name.starts_with("vstore") != is_store => Some(0.0),
        _ if is_vector => {
            let width = name.matches(char::is_numeric).collect::<String>().parse().unwrap_or(1.0);
            Some(width * element?)
        }
        _ if name.starts_with("atom") => element,
        _ => None,
    }
}

/// The name and the parameters of `_Z6vload4mPU3AS1Kf`.
fn demangle(function: &str) -> Option<(&str, &str)> {
    let rest = function.strip_prefix("_Z")?;
    let (len, rest) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    rest.split_at_checked(len.parse().ok()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn loads_and_stores_of_global_and_of_local_memory() {
        let (zero, four) = (Some(0.0), Some(4.0));
        for (function, wanted) in [
            ("_Z13get_global_idj()", [zero; 4]),
            ("_Z6vload4mPU3AS1Kf()", [Some(16.0), zero, zero, zero]),
            ("_Z8vstore16Dv16_hmPU3AS3h()", [zero, zero, zero, Some(16.0)]),
            ("_Z15vstore_half_rtefmPU3AS1Dh()", [zero, Some(2.0), zero, zero]),
            ("_Z10atomic_incPU3AS3Vi()", [zero, zero, four, four]),
            ("llvm.memcpy.p3i8.p1i8.i64()", [None, zero, zero, None]),
            ("llvm.memset.p1i8.i64()", [zero, None, zero, zero]),
            ("_Z21async_work_group_copyPU3AS3fPU3AS1Kfm9ocl_event()", [None; 4]),
        ] {
            let ways = [(1, false), (1, true), (3, false), (3, true)];
            let found = ways.map(|(space, is_store)| super::bytes_moved(function, space, is_store));
            assert_eq!(found, wanted, "{function}");
        }
    }
}
