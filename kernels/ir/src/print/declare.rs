//! Prints declarations: types, parameters, arrays, and where the item is.

use std::collections::{BTreeMap, HashSet};

use super::fault::REPORT;
use super::unit::Unit;
use crate::census::Census;
use crate::dialect::Dialect;
use crate::expr::{ArrayId, Axis, Geometry, VarId};
use crate::kernel::{Kernel, Param, Slice, Space};
use crate::scalar::ScalarType;

/// The most shared memory that CUDA lets a kernel declare. More has to be asked for at each launch.
const CUDA_STATIC_SHARED: usize = 48 << 10;

/// The declarations in each part of the translation unit.
#[derive(Default)]
pub(super) struct Declarations {
    pub(super) types: Vec<String>,
    pub(super) tables: Vec<String>,
    pub(super) params: Vec<String>,
    pub(super) locals: Vec<String>,
    /// The bytes of the kernel's own shared arrays, if those are in the launch's dynamic shared memory.
    pub(super) shared_bytes: usize,
    /// In OpenCL, how many numbers have been put into the parameter that holds them all.
    packed: usize,
}

impl Declarations {
    /// All that the body, which has been printed, needs.
    pub(super) fn of_kernel(unit: &Unit<'_>, census: &Census) -> Self {
        let (mut all, converged) = (Self::default(), unit.kernel.is_converged);
        if unit.dialect == Dialect::Cuda && unit.kernel.shared_bytes() > CUDA_STATIC_SHARED {
            all.shared_bytes = unit.kernel.shared_bytes();
        }
        all.types(unit);
        all.parameters(unit);
        all.arrays(unit, census);
        all.variables(unit, census);
        all.position(unit.kernel, unit.dialect);
        if converged && unit.dialect.votes_by_flag() {
            all.locals.push(format!("{} u32 vote;", unit.dialect.words().shared));
        }
        if converged && unit.dialect == Dialect::OpenCl {
            all.spacer(unit, census);
        }
        all
    }

    pub(super) fn of_function(unit: &Unit<'_>, census: &Census) -> Self {
        let typed = |var: VarId| format!("{} {}", unit.kernel.vars[var.0].ty.name(), unit.var(var));
        let mut all = Self { params: unit.kernel.inputs().map(typed).collect(), ..Self::default() };
        all.arrays(unit, census);
        all.variables(unit, census);
        all
    }

    fn types(&mut self, Unit { kernel, dialect, .. }: &Unit<'_>) {
        let extensions = [
            ("fp64", kernel.uses_f64),
            ("int64_base_atomics", kernel.uses_wide_atomics),
            ("int64_extended_atomics", kernel.uses_wide_atomics),
        ];
        for (name, _) in extensions.iter().filter(|(_, used)| *used && *dialect == Dialect::OpenCl)
        {
            self.types.push(format!("#pragma OPENCL EXTENSION cl_khr_{name} : enable"));
        }
        for (c, bits) in [("char", 8), ("short", 16), ("int", 32), (dialect.words().long, 64)] {
            self.types.push(format!("typedef signed {c} i{bits}; typedef unsigned {c} u{bits};"));
        }
        let double = if kernel.uses_f64 { " typedef double f64;" } else { "" };
        self.types.push(format!("typedef u16 f16; typedef u16 bf16; typedef float f32;{double}"));
        self.types.push(REPORT.to_owned());
    }

    fn parameters(&mut self, unit: &Unit<'_>) {
        let kernel = unit.kernel;
        if unit.dialect != Dialect::OpenCl
            && (self.shared_bytes > 0
                || kernel.params.iter().any(|p| matches!(p, Param::Shared(_))))
        {
            self.locals.push("extern __shared__ __align__(16) u8 sized_at_launch[];".to_owned());
            self.locals.push(format!("u32 taken = {};", self.shared_bytes));
        }
        for param in &kernel.params {
            match param {
                Param::Scalar(var) => {
                    let ty = kernel.vars[var.0].ty;
                    let ty = if ty == ScalarType::Bool { ScalarType::U8 } else { ty };
                    self.params.push(format!("{} {}", ty.name(), unit.var(*var)));
                }
                Param::Input(slice) | Param::Output(slice) | Param::Shared(slice) => {
                    self.slice(unit, slice);
                }
            }
        }
        if unit.dialect != Dialect::OpenCl {
            return self
                .params
                .push("u64 size_x, u64 size_y, u64 size_z, u32 slot, Fault *faults".to_owned());
        }
        self.unpack(&["size_x", "size_y", "size_z", "slot"]);
        self.types.push(format!("typedef struct {{ u64 words[{}]; }} Extents;", self.packed));
        self.params.push("Extents extents, __global Fault *faults".to_owned());
    }

    /// Declares the next numbers of `extents`. OpenCL's drivers charge a launch for each parameter.
    fn unpack(&mut self, names: &[&str]) {
        let words = names
            .iter()
            .zip(self.packed..)
            .map(|(name, at)| format!("{name} = extents.words[{at}]"));
        self.locals.push(format!("u64 {};", Vec::from_iter(words).join(", ")));
        self.packed += names.len();
    }

    fn slice(&mut self, unit: &Unit<'_>, Slice { views, len, element_size, align, .. }: &Slice) {
        let [first, others @ ..] = views.as_slice() else { return };
        let (array, name, len) = (&unit.kernel.arrays[first.0], unit.array(*first), unit.var(*len));
        let space = unit.dialect.address_space(&array.space).0;
        let access = if array.space == Space::Input { "const " } else { "" };
        let pointer =
            |view: &ArrayId| format!("{space}{access}{} *", unit.kernel.arrays[view.0].ty.name());
        // Only an input is `restrict`. Items may race on an output, and the compiler could then load
        // an index from it again after the first value passed its bounds check.
        let declarator = match array.space {
            Space::Input => format!("{}{} {name}", pointer(first), unit.dialect.words().restrict),
            _ => format!("{}{name}", pointer(first)),
        };
        let from = |address: &str| format!("{declarator} = ({}){address};", pointer(first));
        match (unit.dialect, array.space.is_shared()) {
            (Dialect::OpenCl, true) => {
                self.params.push(format!("__local uint4 *{name}_base"));
                self.unpack(&[&len]);
                self.locals.push(from(&format!("{name}_base")));
            }
            (Dialect::OpenCl, false) => {
                // A compiler heeds `restrict` only on a parameter. Another slice of the buffer has the same base,
                // but writes none of an input's bytes.
                let size = array.ty.size();
                self.params.push(format!("{declarator}_base"));
                self.unpack(&[&format!("{name}_at"), &len]);
                self.locals.push(format!("{declarator} = {name}_base + {name}_at / {size};"));
            }
            (_, true) => {
                self.params.push(format!("u64 {len}"));
                self.locals.push(from("(sized_at_launch + taken)"));
                self.locals.push(format!("taken += ({len} * {element_size} + 15) & ~15u;"));
            }
            (_, false) => {
                self.params.push(format!("{declarator}, u64 {len}"));
                if *align > array.ty.size() {
                    // It lets the compiler move a whole element at once.
                    let cast = pointer(first);
                    self.locals.push(format!(
                        "{name} = ({cast})__builtin_assume_aligned({name}, {align});"
                    ));
                }
            }
        }
        for view in others {
            self.locals.push(format!("{0}{1} = ({0}){name};", pointer(view), unit.array(*view)));
        }
    }

    /// Declares the arrays that are not parameters. C has no empty ones.
    fn arrays(&mut self, unit: &Unit<'_>, census: &Census) {
        let mut taken = 0;
        for (id, array) in (0..).map(ArrayId).zip(&unit.kernel.arrays) {
            let (name, ty) = (unit.array(id), array.ty.name());
            match &array.space {
                _ if !census.arrays[id.0].any() => {}
                Space::Input | Space::Output | Space::SharedSlice => {}
                Space::Local(len) => self.locals.push(format!("{ty} {name}[{}];", len.max(&1))),
                Space::Shared(len) if self.shared_bytes > 0 => {
                    self.locals
                        .push(format!("{ty} *{name} = ({ty} *)(sized_at_launch + {taken});"));
                    taken += (len * array.ty.size()).next_multiple_of(16);
                }
                Space::Shared(len) => {
                    let (shared, len) = (unit.dialect.words().shared, len.max(&1));
                    self.locals
                        .push(format!("{shared} {ty} {name}[{len}] __attribute__((aligned(16)));"));
                }
                Space::Constant(values) => {
                    self.tables.push(table(unit.dialect, &name, array.ty, values))
                }
            }
        }
    }

    /// Declares the variables that are in scope everywhere, several to a line.
    fn variables(&mut self, unit: &Unit<'_>, census: &Census) {
        let params = HashSet::<VarId>::from_iter(unit.kernel.inputs());
        let mut by_type: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for ((id, var), uses) in (0..).map(VarId).zip(&unit.kernel.vars).zip(&census.vars) {
            if uses.any() && !uses.declared && !params.contains(&id) {
                by_type.entry(var.ty.name()).or_default().push(format!("{} = 0", unit.var(id)));
            }
        }
        for (ty, all) in by_type {
            self.locals.extend(all.chunks(5).map(|some| format!("{ty} {};", some.join(", "))));
        }
    }

    /// Says where the item is. Only a kernel that does not use its group can have spare items.
    fn position(&mut self, kernel: &Kernel, dialect: Dialect) {
        let along = |what: fn(Axis) -> Geometry| {
            [Axis::X, Axis::Y, Axis::Z].map(|axis| dialect.geometry(what(axis)))
        };
        let [global, all, group] =
            [Geometry::GlobalId, Geometry::GlobalSize, Geometry::GroupId].map(along);
        let (mut local, mut size) = (along(Geometry::LocalId), along(Geometry::GroupSize));
        for (axis, extent) in kernel.group_size.into_iter().flatten().enumerate() {
            size[axis] = extent.to_string();
            if extent == 1 {
                local[axis] = "0".to_owned();
            } else if dialect == Dialect::Cuda {
                self.locals.push(format!("__builtin_assume({} < {extent});", local[axis]));
            }
        }
        for i in 0..3 {
            let (id, terms) = (&global[i], format!("{} * {} + {}", group[i], size[i], local[i]));
            self.locals.push(match kernel.has_narrow_ids {
                true => format!("const u64 {id} = (u32)({terms});"),
                false => format!("const u64 {id} = {terms};"),
            });
        }
        let ([x, y, z], [width, height, depth]) = (&local, &size);
        self.locals.push(format!("const u32 rank = {x} + {width} * ({y} + {height} * {z});"));
        self.locals.push(format!("const u32 items = {width} * {height} * {depth};"));
        let has_spare = |axis: &usize| !kernel.uses_groups && size[*axis] != "1";
        let beyond = Vec::from_iter(
            (0..3).filter(has_spare).map(|axis| format!("{} >= {}", global[axis], all[axis])),
        );
        if !beyond.is_empty() {
            self.locals.push(format!("if ({}) return;", beyond.join(" || ")));
        }
    }

    /// Declares what barriers need in OpenCL. PoCL 5 aborts on shared memory that nothing uses
    /// and that no optimiser has removed, so a statement that never runs mentions all of it.
    fn spacer(&mut self, unit: &Unit<'_>, census: &Census) {
        let is_declared = |id: &ArrayId| {
            matches!(unit.kernel.arrays[id.0].space, Space::Shared(_)) && census.arrays[id.0].any()
        };
        let arrays = (0..unit.kernel.arrays.len()).map(ArrayId).filter(is_declared);
        let mentions = String::from_iter(arrays.map(|id| format!(" {}[0] = 0;", unit.array(id))));
        self.locals.extend([
            "__local volatile u32 spacer;".to_owned(),
            "#ifdef UNOPTIMISED".to_owned(),
            format!("if (rank >= items) {{ vote = spacer;{mentions} }}"),
            "#endif".to_owned(),
        ]);
    }
}

fn table(dialect: Dialect, name: &str, ty: ScalarType, values: &[u64]) -> String {
    let qualifier = dialect.words().table;
    let values = if values.is_empty() { &[0] } else { values };
    let list = |ty: ScalarType| {
        let row = |row: &[u64]| {
            Vec::from_iter(row.iter().map(|bits| dialect.constant(ty, *bits))).join(", ")
        };
        Vec::from_iter(values.chunks(8).map(row)).join(",\n    ")
    };
    let is_finite = |bits: &u64| match ty {
        ScalarType::F32 => f32::from_bits(*bits as u32).is_finite(),
        _ => ty != ScalarType::F64 || f64::from_bits(*bits).is_finite(),
    };
    if values.iter().all(is_finite) {
        return format!("{qualifier} {} {name}[] = {{{}}};", ty.name(), list(ty));
    }
    // No constant expression gives a chosen NaN, so these are tabled as their bits.
    let members = format!(
        "{} bits[{len}]; {} values[{len}];",
        ty.unsigned().name(),
        ty.name(),
        len = values.len()
    );
    format!(
        "{qualifier} union {{ {members} }} {name}_data = {{{{{}}}}};\n#define {name} {name}_data.values",
        list(ty.unsigned())
    )
}
