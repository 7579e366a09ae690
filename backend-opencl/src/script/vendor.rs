//! Takes out of a script what a driver's vendor does not need, and so must not get.

use std::collections::BTreeSet;
use std::rc::Rc;

use gputape_tape::{Limit, text};

use super::Script;
use crate::api::ask::{Answers, name_versions};
use crate::api::info::*;
use crate::model::{Code, Recipe};
use crate::source::{Compiler, used_includes};

/// What the names start with that any compiler may define by itself.
#[rustfmt::skip]
const COMMON_PREFIXES: &[&str] = &[
    "__has_", "__clang", "__llvm", "__GNUC", "__STDC", "__SIZEOF_", "__LP64", "_LP64", "__BYTE_ORDER",
    "__ORDER_", "__LITTLE_ENDIAN", "__OPTIMIZE", "__FINITE_MATH", "__FAST_MATH", "__SPIR", "__OPENCL",
    "__opencl_c_", "__EMBEDDED_PROFILE", "__ROUNDING_MODE", "__CPU__", "__GPU__", "__x86_64", "__amd64",
    "__SSE", "__AVX", "__FMA", "__aarch64", "__linux", "__unix", "FP_FAST_", "FP_ILOGB", "CL_VERSION_",
    "CL_DEVICE_", "CLK_", "M_PI", "M_E", "M_LN", "M_LOG", "M_SQRT", "FLT_", "DBL_", "HALF_", "INT_M",
    "UINT_M", "LONG_M", "ULONG_M", "CHAR_", "NULL", "INFINITY", "NAN", "MAXFLOAT",
];

/// The same for one platform's, by a part of its name.
const OWN_PREFIXES: [(&str, &[&str]); 7] = [
    ("portable computing", &["POCL_", "__POCL", "__NVPTX", "__ARM"]),
    ("nvidia", &["__NV", "__CUDA_ARCH"]),
    ("amd", &["__AMD", "__amdgcn", "__gfx", "__GFX"]),
    ("intel", &["__INTEL", "__IGC"]),
    ("arm", &["__ARM", "__MALI", "ARM_"]),
    ("qualcomm", &["__QCOM", "QCOM_", "__ADRENO"]),
    ("apple", &["__APPLE"]),
];

fn compiler(device: &Answers) -> Compiler {
    let features = device.get(CL_DEVICE_OPENCL_C_FEATURES);
    let extensions = device.text(CL_DEVICE_EXTENSIONS).split(u8::is_ascii_whitespace);
    let version = u32::from(device.version(CL_DEVICE_VERSION)) * 10;
    let mut defines: Vec<_> = extensions.filter(|it| !it.is_empty()).map(text::escape).collect();
    defines.push(format!("__OPENCL_VERSION__={version}"));
    defines
        .extend((device.number(CL_DEVICE_IMAGE_SUPPORT) != 0).then(|| "__IMAGE_SUPPORT__".into()));
    // Without `-cl-std`, some compilers take the device's version, which has these features.
    let mut may_define = vec![format!("__OPENCL_C_VERSION__={version}")];
    may_define.extend(name_versions(features.unwrap_or_default()).map(|it| text::escape(it.0)));
    let platform = text::escape(device.text(CL_PLATFORM_NAME)).to_lowercase();
    let own = OWN_PREFIXES.iter().filter(|(name, _)| platform.contains(name)).flat_map(|it| it.1);
    let common = COMMON_PREFIXES.iter().filter(|it| features.is_none() || **it != "__opencl_c_");
    Compiler { defines, may_define, prefixes: common.chain(own).copied().collect() }
}

struct Pruner<'a> {
    compilers: Vec<Compiler>,
    more_options: &'a [String],
    left_out: BTreeSet<Vec<u8>>,
}

impl Pruner<'_> {
    fn prune(&mut self, recipe: &Rc<Recipe>) -> Rc<Recipe> {
        let mut recipe = Recipe::clone(&recipe.original());
        match &*recipe.code.clone() {
            Code::Linked(parts) => {
                recipe.code =
                    Code::Linked(parts.iter().map(|part| self.prune(part)).collect()).into()
            }
            Code::Source(source) if recipe.includes.files.len() + recipe.headers.len() != 0 => {
                let edited =
                    self.more_options.iter().filter_map(|it| recipe.with_options(it.as_bytes()));
                let options: Vec<_> =
                    edited.map(|it| it.options.clone()).chain([recipe.options.clone()]).collect();
                let used = used_includes(source, &options, &recipe.includes, &self.compilers);
                let all = recipe.includes.files.iter().chain(&recipe.headers);
                let unused = all.filter(|file| !used.files.contains(file));
                self.left_out.extend(unused.map(|file| file.path.clone()));
                recipe.headers.retain(|header| used.files.contains(header));
                recipe.includes = used;
            }
            _ => {}
        }
        recipe.into()
    }
}

impl Script {
    /// Keeps only the headers that a build on one of `devices` reads, as it was recorded or with one
    /// of `more_options`. Returns the paths of the others.
    pub fn keep_for_vendor(
        &mut self,
        devices: &[&Answers],
        more_options: &[String],
    ) -> Vec<String> {
        let compilers = devices.iter().map(|device| compiler(device)).collect();
        let mut pruner = Pruner { compilers, more_options, left_out: BTreeSet::new() };
        let launched = self.launches().map(|launch| self.kernels[launch.kernel].program);
        for index in BTreeSet::from_iter(launched) {
            self.programs[index].recipe = pruner.prune(&self.programs[index].recipe);
        }
        self.command.clear();
        // These name the recording's processes.
        self.limits.retain(|limit| !matches!(limit, Limit::Unrecorded(_)));
        pruner.left_out.iter().map(text::escape).collect()
    }
}
