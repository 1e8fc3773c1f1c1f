//! Keeps a function with `#[inline(never)]` as one, if all that it does is compute scalars from scalars.
//!
//! A reference to a variable is passed as the variable's value, which the caller gets back. A fault becomes
//! more results: its site and its values.

use std::collections::HashMap;
use std::sync::Arc;

use super::model::{Kind, Lowered, NodeId, Place, Stop, Value, each_field};
use super::storage::Node;
use super::{Lowering, UNNAMED, fault_at};
use crate::expr::{Expr, ExprKind};
use crate::fault::SiteId;
use crate::kernel::{Array, Kernel, Param, Space};
use crate::ops::BinaryOp::Eq;
use crate::scalar::ScalarType;
use crate::stmt::Stmt;
use crate::syntax::Function;
use crate::tidy::{declare, unroll};
use crate::types::Variant;

/// A value without its scalars.
#[derive(Clone, PartialEq)]
enum Shape {
    Scalar(ScalarType),
    Record(&'static [Variant], Vec<(&'static str, Shape)>),
    /// A reference, and whether what it points to may be changed.
    Ref(Box<Shape>, bool),
}

/// A function that has been lowered for arguments of some shapes.
#[derive(Clone)]
struct Callable {
    body: Arc<Kernel>,
    /// The shapes of its value, and then of what its changeable references point to at its end.
    results: Vec<Shape>,
    sites: Vec<SiteId>,
    /// The number of its last results that report a fault.
    report: usize,
}

/// The functions of one kernel.
#[derive(Default)]
pub(super) struct Functions {
    /// Each after those that it calls.
    pub(super) defined: Vec<Arc<Kernel>>,
    known: HashMap<*const Function, Vec<Instance>>,
}

/// A function for arguments of some shapes. One that has to be inlined, or is being lowered, has no `Callable`.
type Instance = (Vec<Shape>, Option<Callable>);

/// The scalars of some values, and the places that they may change.
#[derive(Default)]
struct Parts {
    scalars: Vec<Expr>,
    places: Vec<Place>,
}

impl Lowering {
    /// The value of a call, unless that has to be inlined.
    pub(super) fn real_call(
        &mut self,
        function: &'static Function,
        arguments: &[Value],
    ) -> Lowered<Option<Value>> {
        let (Some(name), mut parts) = (function.code.name_if_never_inlined, Parts::default())
        else {
            return Ok(None);
        };
        let Some(shapes) =
            arguments.iter().map(|it| self.take_apart(it, &mut parts)).collect::<Option<Vec<_>>>()
        else {
            return Ok(None);
        };
        let known = self.functions.known.entry(function).or_default();
        let callable = match known.iter().find(|(it, _)| *it == shapes) {
            Some((_, callable)) => callable.clone(),
            None => {
                let position = known.len();
                known.push((shapes.clone(), None));
                let callable = self.lower_apart(name, function, &shapes);
                self.functions.known.entry(function).or_default()[position].1.clone_from(&callable);
                callable
            }
        };
        let Some(Callable { body, results, sites, report }) = callable else { return Ok(None) };

        let vars = Vec::from_iter(
            body.results.iter().map(|var| self.kernel.new_var(UNNAMED, body.vars[var.0].ty, false)),
        );
        let mut scalars = Vec::from_iter(vars.iter().map(|var| self.kernel.read(*var)));
        self.statements.push(Stmt::Call(vars, body, parts.scalars));
        if let Some([failed, values @ ..]) = scalars.get(scalars.len() - report..) {
            for site in sites {
                let is_this =
                    failed.clone().binary(Eq, Expr::constant(ScalarType::U32, site.0.into()));
                let own = values.iter().take(self.kernel.site(site).map_or(0, |it| it.values));
                self.statements.push(Stmt::when(is_this, fault_at(site, own.cloned().collect())));
            }
        }
        scalars.reverse();
        let mut values = results
            .iter()
            .map(|shape| self.put_together(shape, &mut |_, _| scalars.pop(), &mut Vec::new()));
        let (value, changed) = (values.next().transpose()?, values.collect::<Lowered<Vec<_>>>()?);
        parts
            .places
            .into_iter()
            .zip(changed)
            .try_for_each(|(place, value)| self.write(place, value))?;
        Ok(value)
    }

    fn take_apart(&mut self, value: &Value, parts: &mut Parts) -> Option<Shape> {
        Some(match value {
            Value::Scalar(scalar) => {
                parts.scalars.push(scalar.clone());
                Shape::Scalar(scalar.ty)
            }
            Value::Record(kind, fields) => {
                let variants = match kind {
                    Kind::Struct => &[][..],
                    Kind::Enum(variants) => variants,
                    Kind::Shared | Kind::Callable(_) => return None,
                };
                let fields =
                    fields.iter().map(|(name, part)| Some((*name, self.take_apart(part, parts)?)));
                Shape::Record(variants, fields.collect::<Option<_>>()?)
            }
            Value::Ref(place) if let Place::Fixed(target) = &**place => {
                Shape::Ref(Box::new(self.take_apart(target, parts)?), false)
            }
            Value::Ref(place)
                if let Place::Stored(id, _) = **place
                    && self.is_variables(id) =>
            {
                let target = self.read((**place).clone()).ok()?;
                parts.places.push((**place).clone());
                Shape::Ref(Box::new(self.take_apart(&target, parts)?), true)
            }
            Value::Ref(_) | Value::Array { .. } => return None,
        })
    }

    fn is_variables(&self, id: NodeId) -> bool {
        match self.node(id) {
            Node::Var(_) => true,
            Node::Record(_, fields) => fields.iter().all(|(_, part)| self.is_variables(*part)),
            _ => false,
        }
    }

    /// A value with the scalars that `next` gives. What its references may change is added to `places`.
    fn put_together(
        &mut self,
        shape: &Shape,
        next: &mut dyn FnMut(&mut Kernel, ScalarType) -> Option<Expr>,
        places: &mut Vec<Place>,
    ) -> Lowered<Value> {
        Ok(match shape {
            Shape::Scalar(ty) => Value::Scalar(next(&mut self.kernel, *ty).ok_or(Stop::Diverged)?),
            Shape::Record(variants, fields) => Value::Record(
                Kind::of(variants),
                each_field(fields.clone(), |_, part| self.put_together(&part, next, places))?,
            ),
            Shape::Ref(target, may_change) => {
                let place = self
                    .put_together(target, next, places)
                    .and_then(|it| self.hold(UNNAMED, it, *may_change))?;
                places.extend(may_change.then(|| place.clone()));
                Value::reference(place)
            }
        })
    }

    /// An error is left for the inlined call to find.
    fn lower_apart(
        &mut self,
        name: &'static str,
        function: &'static Function,
        shapes: &[Shape],
    ) -> Option<Callable> {
        let kernel = Kernel { name, subgroup_size: self.kernel.subgroup_size, ..Kernel::default() };
        let mut inner = Self { kernel, ..Self::default() };
        let exchange = |outer: &mut Self, inner: &mut Self| {
            std::mem::swap(&mut outer.kernel.sites, &mut inner.kernel.sites);
            std::mem::swap(&mut outer.kernel.messages, &mut inner.kernel.messages);
            std::mem::swap(&mut outer.functions, &mut inner.functions);
        };
        exchange(self, &mut inner);
        let results = inner.function_body(function, shapes);
        exchange(self, &mut inner);
        let (results, mut body) = (results?, inner.into_kernel());
        let own_results = body.results.len();
        let sites = self.return_faults(&mut body)?;
        let report = body.results.len() - own_results;
        unroll(&mut body);
        let has_position = |it: &Stmt| {
            it.exprs().any(|expr| expr.any(&|part| matches!(part.kind, ExprKind::Geometry(_))))
        };
        let uses_table =
            |array: &Array| matches!(&array.space, Space::Constant(table) if !table.is_empty());
        let needs_its_kernel = body.uses_groups
            || body.uses_fence
            || body.prints
            || body.body.iter().any(|it| it.any(&has_position))
            || body.arrays.iter().any(uses_table);
        (!needs_its_kernel && !body.results.is_empty()).then(|| {
            declare(&mut body);
            let body = Arc::new(body);
            self.functions.defined.push(Arc::clone(&body));
            Callable { body, results, sites, report }
        })
    }

    /// Lowers a function as all that there is, and gives the shapes of its results.
    fn function_body(
        &mut self,
        function: &'static Function,
        shapes: &[Shape],
    ) -> Option<Vec<Shape>> {
        let mut parameter = |kernel: &mut Kernel, ty: ScalarType| {
            let var = kernel.new_var(UNNAMED, ty, false);
            kernel.params.push(Param::Scalar(var));
            Some(kernel.read(var))
        };
        let (mut places, mut parts) = (Vec::new(), Parts::default());
        let arguments =
            shapes.iter().map(|shape| self.put_together(shape, &mut parameter, &mut places));
        let arguments = arguments.collect::<Lowered<_>>().ok()?;
        let mut values = vec![self.inline(function, arguments).ok()?];
        values.extend(
            places.into_iter().map(|place| self.read(place)).collect::<Lowered<Vec<_>>>().ok()?,
        );
        let shapes = values
            .iter()
            .map(|value| self.take_apart(value, &mut parts))
            .collect::<Option<Vec<_>>>()?;
        self.kernel.results =
            parts.scalars.into_iter().map(|scalar| self.define("result", scalar, true)).collect();
        (!shapes.iter().any(Shape::has_references)).then_some(shapes)
    }

    /// Has a function's faults leave it with more results, and gives their sites.
    fn return_faults(&self, function: &mut Kernel) -> Option<Vec<SiteId>> {
        let (mut sites, end) = (Vec::new(), function.new_label());
        let names = ["index", "len"].into_iter().chain(std::iter::repeat("value"));
        let mut report = vec![function.new_var("failed", ScalarType::U32, true)];
        report.extend(
            names
                .take(self.kernel.fault_values())
                .map(|name| function.new_var(name, ScalarType::U64, true)),
        );
        let assign = |site: u32, values: &[Expr]| {
            let site = Expr::constant(ScalarType::U32, site.into());
            let values =
                [site].into_iter().chain(values.to_vec()).chain(std::iter::repeat(Expr::index(0)));
            report.iter().zip(values).map(|(var, value)| Stmt::Assign(*var, value))
        };
        Stmt::retain_all(&mut function.body, &mut |statement| {
            if let Stmt::Fault(fault) = statement {
                sites.extend((!sites.contains(&fault.site)).then_some(fault.site));
                *statement = Stmt::all(
                    assign(fault.site.0, &fault.values).chain([Stmt::Break(end)]).collect(),
                );
            }
            true
        });
        if !sites.is_empty() {
            let none = assign(0, &[]);
            function.body =
                none.chain([Stmt::Block(end, std::mem::take(&mut function.body))]).collect();
            function.results.extend(report);
        }
        // A device leaves out the checks of `get_unchecked`, and would no longer find them here.
        sites
            .iter()
            .all(|id| self.kernel.site(*id).is_some_and(|site| !site.trusted))
            .then_some(sites)
    }
}

impl Shape {
    fn has_references(&self) -> bool {
        match self {
            Self::Scalar(_) => false,
            Self::Record(_, fields) => fields.iter().any(|(_, part)| part.has_references()),
            Self::Ref(..) => true,
        }
    }
}
