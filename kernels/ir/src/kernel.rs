//! A kernel in the typed IR: one function of structured statements over scalars and flat arrays.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::dialect::Native;
use crate::expr::{ArrayId, Axis, Cell, Expr, ExprKind, VarId};
use crate::fault::{FaultSite, SiteId};
use crate::matrix::MatrixUnits;
use crate::message::Messages;
use crate::ops::BinaryOp::Mul;
use crate::scalar::ScalarType;
use crate::stmt::{Label, Stmt};

/// A kernel, or a function that was not inlined, with its checks spelt out.
#[derive(Clone, Debug, Default)]
pub struct Kernel {
    /// The Rust function's name.
    pub name: &'static str,
    /// The parameters, in order. A struct, tuple or array is one for each of its scalars.
    pub params: Vec<Param>,
    /// For a function, the variables that hold its results at its end.
    pub results: Vec<VarId>,
    /// The functions that the kernel calls, directly or not. A function comes after its own callees.
    pub functions: Vec<Arc<Self>>,
    /// Every scalar variable.
    pub vars: Vec<Var>,
    /// Every array.
    pub arrays: Vec<Array>,
    /// Every place at which an item can fault.
    pub sites: Vec<FaultSite>,
    /// What its prints and panics say.
    pub messages: Messages,
    /// Whether its last parameter is [the console](crate::console), for which a call has no argument.
    pub prints: bool,
    /// How many labels there are.
    pub labels: u32,
    /// The number of lanes in a subgroup of the device that it was lowered for.
    pub subgroup_size: usize,
    /// The matrix units that it may use.
    pub matrix_units: Option<MatrixUnits>,
    /// Whether it has tiles, which need whole subgroups.
    pub uses_tiles: bool,
    /// Whether any value is an `f64`.
    pub uses_f64: bool,
    /// Whether any atomic has 64 bits.
    pub uses_wide_atomics: bool,
    /// Whether it orders its accesses for the whole device.
    pub uses_fence: bool,
    /// Whether the lanes of a subgroup exchange anything.
    pub uses_subgroups: bool,
    /// Whether only whole groups can run.
    pub uses_groups: bool,
    /// The items that each thread runs, if that is more than one.
    pub bundle: Option<Bundle>,
    /// The only size of group in which it can run, if it was optimised for one.
    pub group_size: Option<[u32; 3]>,
    /// How many of those groups the registers of a compute unit have to hold at once, if a compiler is told that.
    pub resident_groups: Option<u32>,
    /// Whether it runs only in launches whose global ids all fit an `i32`.
    pub has_narrow_ids: bool,
    /// Whether a loop masks loads whose indices it has loaded. Its speed depends on how many are under way at once.
    pub has_masked_loads: bool,
    /// Whether a driver may be given branches and loops around barriers, where the whole group goes one way.
    pub has_uniform_branches: bool,
    /// Whether all items take its collective steps, after a fault too. A [`Stmt::Fault`] then only reports.
    pub is_converged: bool,
    /// What each item runs.
    pub body: Vec<Stmt>,
    /// What stands in for the body, if the kernel was not written in Rust.
    pub native: Option<Native>,
}

impl Kernel {
    /// The bytes of shared memory that a group declares, without that which is sized at launch.
    pub fn shared_bytes(&self) -> usize {
        self.bytes_in(Space::is_shared)
    }

    /// The bytes of local arrays that an item declares.
    pub fn local_bytes(&self) -> usize {
        let own = self.bytes_in(|space| matches!(space, Space::Local(_)));
        self.functions
            .iter()
            .map(|function| function.local_bytes())
            .fold(own, usize::saturating_add)
    }

    /// The bytes of its constant tables.
    pub fn table_bytes(&self) -> usize {
        self.bytes_in(|space| matches!(space, Space::Constant(_)))
    }

    /// Allows for the padding that aligns the next array.
    fn bytes_in(&self, counts: fn(&Space) -> bool) -> usize {
        let bytes = |array: &Array| {
            let len = array.space.len().filter(|_| counts(&array.space))?;
            Some(len.saturating_mul(array.ty.size()).saturating_add(15) & !15)
        };
        self.arrays.iter().filter_map(bytes).fold(0, usize::saturating_add)
    }

    /// Whether it keeps scalars of 8 or 16 bits in a buffer.
    pub fn uses_narrow_buffers(&self) -> bool {
        let is_buffer = |array: &Array| matches!(array.space, Space::Input | Space::Output);
        self.arrays.iter().any(|array| array.ty.size() < 4 && is_buffer(array))
    }

    /// The site that a faulting item reported.
    pub fn site(&self, id: SiteId) -> Option<&FaultSite> {
        self.sites.get((id.0 as usize).checked_sub(1)?)
    }

    /// The most values that one of its faults reports, and at least an index and a length.
    pub fn fault_values(&self) -> usize {
        self.sites.iter().map(|site| site.values).fold(2, usize::max)
    }

    pub(crate) fn new_var(&mut self, name: &str, ty: ScalarType, mutable: bool) -> VarId {
        self.vars.push(Var { name: name.to_owned(), ty, mutable });
        VarId(self.vars.len() - 1)
    }

    pub(crate) fn new_array(&mut self, name: &str, ty: ScalarType, space: Space) -> ArrayId {
        self.arrays.push(Array { name: name.to_owned(), ty, space });
        ArrayId(self.arrays.len() - 1)
    }

    /// Whether any check is left in it.
    pub fn can_fault(&self) -> bool {
        self.body.iter().any(|statement| statement.any(&|it| matches!(it, Stmt::Fault(_))))
    }

    /// Whether its items take some steps together, such as a barrier.
    pub fn is_collective(&self) -> bool {
        self.body.iter().any(|statement| statement.scope().is_some())
    }

    /// Gives each loop and block among some statements a new label, so that a copy of them can stand beside them.
    pub(crate) fn relabel(&mut self, statements: &mut Vec<Stmt>) {
        let mut renamed = FxHashMap::default();
        Stmt::retain_all(statements, &mut |statement| {
            match statement {
                Stmt::Loop(label, ..) | Stmt::Block(label, _) => {
                    *label = *renamed.entry(*label).or_insert(self.new_label());
                }
                Stmt::Break(label) | Stmt::Continue(label) | Stmt::Vote(label, _) => {
                    *label = renamed.get(label).copied().unwrap_or(*label);
                }
                _ => {}
            }
            true
        });
    }

    /// The variables that have their values before the body starts.
    pub fn inputs(&self) -> impl Iterator<Item = VarId> {
        self.params.iter().map(|param| match param {
            Param::Scalar(var) => *var,
            Param::Input(slice) | Param::Output(slice) | Param::Shared(slice) => slice.len,
        })
    }

    /// The position and the slice of the parameter that supplies an array.
    pub(crate) fn slice_of(&self, array: ArrayId) -> Option<(usize, &Slice)> {
        self.params.iter().enumerate().find_map(|(position, param)| match param {
            Param::Input(slice) | Param::Output(slice) | Param::Shared(slice) => {
                slice.views.contains(&array).then_some((position, slice))
            }
            Param::Scalar(_) => None,
        })
    }

    /// The number of scalars in an array.
    pub(crate) fn scalars_in(&self, id: ArrayId) -> Expr {
        let array = &self.arrays[id.0];
        match self.slice_of(id) {
            Some((_, slice)) => {
                self.read(slice.len).binary(Mul, Expr::index(slice.element_size / array.ty.size()))
            }
            None => Expr::index(array.space.len().unwrap_or(0)),
        }
    }

    /// Whether each item has its own copy of an array.
    pub fn is_local(&self, array: ArrayId) -> bool {
        matches!(self.arrays[array.0].space, Space::Local(_))
    }

    /// Removes the checks that `unsafe` code has made needless.
    pub fn remove_trusted_checks(&mut self) {
        Stmt::retain_all(&mut self.body, &mut |statement| {
            !matches!(statement.as_when(), Some((_, Stmt::Fault(fault)))
                if self.sites[fault.site.0 as usize - 1].trusted)
        });
    }

    pub(crate) fn new_label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    /// A variable's value.
    pub fn read(&self, var: VarId) -> Expr {
        Expr { ty: self.vars[var.0].ty, kind: ExprKind::Var(var) }
    }

    pub(crate) fn load(&self, cell: Cell) -> Expr {
        Expr { ty: self.arrays[cell.array.0].ty, kind: ExprKind::Load(Box::new(cell)) }
    }
}

/// Neighbouring items that one thread runs in turn.
#[derive(Clone, Copy, Debug)]
pub struct Bundle {
    /// The axis along which they lie.
    pub axis: Axis,
    /// How many they are.
    pub items: usize,
    /// The block that the thread leaves if one of them would fail a check.
    pub checked: Label,
}

/// A kernel's parameter.
#[derive(Clone, Debug)]
pub enum Param {
    /// A scalar passed by value.
    Scalar(VarId),
    /// A slice of a buffer that the kernel only reads.
    Input(Slice),
    /// A slice of a buffer that it reads and writes.
    Output(Slice),
    /// Shared memory whose length the launch gives.
    Shared(Slice),
}

/// Elements in memory that a launch supplies.
#[derive(Clone, Debug)]
pub struct Slice {
    /// The parameter's name.
    pub name: &'static str,
    /// The whole memory as an array of each scalar type in an element; there is at least one. No
    /// two are used for the same bytes.
    pub views: Vec<ArrayId>,
    /// The length in elements.
    pub len: VarId,
    /// The size of an element in bytes.
    pub element_size: usize,
    /// The alignment of an element in bytes.
    pub align: usize,
}

/// A scalar variable. One that has no [`Stmt::Let`] is in scope everywhere.
#[derive(Clone, Debug)]
pub struct Var {
    /// The name in the source, or a description.
    pub name: String,
    /// Its type.
    pub ty: ScalarType,
    /// Whether it can change while something still refers to it.
    pub mutable: bool,
}

/// A run of scalars in memory.
#[derive(Clone, Debug)]
pub struct Array {
    /// The name in the source, or a description.
    pub name: String,
    /// The type of its scalars.
    pub ty: ScalarType,
    /// Where it lives.
    pub space: Space,
}

/// Where an array lives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Space {
    /// In a buffer that the kernel only reads.
    Input,
    /// In a buffer that the kernel reads and writes.
    Output,
    /// This many scalars for each group.
    Shared(usize),
    /// In shared memory that the launch sizes.
    SharedSlice,
    /// This many scalars for each item.
    Local(usize),
    /// A table of encoded values.
    Constant(Vec<u64>),
}

impl Space {
    /// The number of scalars, unless a launch decides it.
    pub(crate) fn len(&self) -> Option<usize> {
        match self {
            Self::Shared(len) | Self::Local(len) => Some(*len),
            Self::Constant(table) => Some(table.len()),
            Self::Input | Self::Output | Self::SharedSlice => None,
        }
    }

    /// Whether each group has an array of its own.
    pub fn is_shared(&self) -> bool {
        matches!(self, Self::Shared(_) | Self::SharedSlice)
    }
}
