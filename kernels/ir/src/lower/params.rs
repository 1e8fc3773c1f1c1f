//! Declares a kernel's parameters, and gives the values that its body sees.

use super::Lowering;
use super::frame::malformed;
use super::layout::{Column, by_name};
use super::model::{Callable, Kind, Lowered, Place, Sequence, Value, each_field, unsupported};
use super::storage::{Cells, Role, part_name};
use crate::expr::ArrayId;
use crate::kernel::{Param, Slice, Space};
use crate::scalar::ScalarType;
use crate::syntax::{HostClosure, ParamType, Specialisation};
use crate::types::{OPTION, Type};

/// What is left of a [`Specialisation`] for the parameters that have yet to be declared.
struct Remaining<'a> {
    /// The last parameter's first.
    presence: Vec<bool>,
    closures: std::slice::Iter<'a, HostClosure>,
}

fn count_optional(ty: &ParamType) -> u32 {
    match ty {
        ParamType::Optional(_) => 1,
        ParamType::Record(fields) | ParamType::View(fields) => {
            fields.iter().map(|(_, ty)| count_optional(ty)).sum()
        }
        _ => 0,
    }
}

impl Lowering {
    pub(super) fn parameters(
        &mut self,
        signature: &[(&'static str, ParamType)],
        Specialisation { presence, closures }: &Specialisation,
    ) -> Lowered<Vec<Value>> {
        let optional: u32 = signature.iter().map(|(_, ty)| count_optional(ty)).sum();
        if optional >= u64::BITS {
            return unsupported("more than 63 optional buffers, of which a view counts as two");
        }
        let presence = (0..optional).map(|bit| presence >> bit & 1 == 1).collect();
        let mut remaining = Remaining { presence, closures: closures.iter() };
        signature.iter().map(|(name, ty)| self.parameter(name, ty, &mut remaining)).collect()
    }

    fn parameter(
        &mut self,
        name: &'static str,
        ty: &ParamType,
        remaining: &mut Remaining<'_>,
    ) -> Lowered<Value> {
        let slice = |elements: Sequence| Value::reference(Place::Sequence(elements));
        match ty {
            ParamType::Value(ty) => self.passed_value(name, ty),
            ParamType::Input(ty) => Ok(slice(self.memory(name, ty, Space::Input, Param::Input))),
            ParamType::Output(ty) => Ok(slice(self.memory(name, ty, Space::Output, Param::Output))),
            ParamType::Shared(ty) => {
                let elements = self.memory(name, &ty.spread(), Space::SharedSlice, Param::Shared);
                Ok(self.zeroed(elements))
            }
            ParamType::Optional(ty) if remaining.presence.pop() == Some(true) => {
                Value::variant(OPTION, "Some", vec![("0", self.parameter(name, ty, remaining)?)])
            }
            ParamType::Optional(_) => Value::variant(OPTION, "None", Vec::new()),
            ParamType::Record(fields) | ParamType::View(fields) => {
                let is_view = matches!(ty, ParamType::View(_));
                let fields = fields.iter().map(|(name, ty)| (*name, ty)).collect();
                let fields = each_field(fields, |field, ty| {
                    self.parameter(if is_view { name } else { field }, ty, remaining)
                })?;
                Ok(Value::Record(Kind::Struct, fields))
            }
            ParamType::Closure => {
                let Some(closure) = remaining.closures.next() else { return malformed() };
                let ty = (closure.captures)();
                let words = Type::Array(Box::new(Type::Scalar(ScalarType::U32)), ty.words());
                let words = self.passed_value(name, &words)?;
                let captures = self.unpack(&ty, Place::Fixed(words))?;
                let captures = self.named(name, captures).aliased();
                Ok(Value::callable(Callable::Function(closure.callee, Some(captures)), Vec::new()))
            }
        }
    }

    /// Elements that the launch supplies.
    pub(super) fn memory(
        &mut self,
        name: &'static str,
        element: &Type,
        space: Space,
        param: fn(Slice) -> Param,
    ) -> Sequence {
        let mut views = Vec::<ArrayId>::new();
        let elements = self.lay_out(name, (element, 0), Role::Variable, |kernel, column| {
            let Column { ty, offset, axes, .. } = column;
            let known = views.iter().copied().find(|view| kernel.arrays[view.0].ty == ty);
            let array = known.unwrap_or_else(|| kernel.new_array(name, ty, space.clone()));
            views.extend(known.is_none().then_some(array));
            let strides = axes.iter().map(|(_, size)| size / ty.size()).collect();
            Cells { array, offset: offset / ty.size(), strides }
        });
        let kernel = &mut self.kernel;
        if views.is_empty() {
            views.push(kernel.new_array(name, ScalarType::U8, space));
        }
        let len = kernel.new_var(&format!("{name}.len"), ScalarType::U64, false);
        let (element_size, align) = (element.size(), element.align());
        kernel.params.push(param(Slice { name, views, len, element_size, align }));
        Sequence { len: kernel.read(len), ..elements }
    }

    fn passed_value(&mut self, name: &str, ty: &Type) -> Lowered<Value> {
        match ty {
            Type::Scalar(ty) => {
                let var = self.kernel.new_var(name, *ty, false);
                self.kernel.params.push(Param::Scalar(var));
                Ok(Value::Scalar(self.kernel.read(var)))
            }
            Type::Array(element, len) => {
                let elements = (0..*len).map(|_| self.passed_value(name, element));
                elements.collect::<Lowered<_>>().and_then(|elements| self.array(elements))
            }
            Type::Record { variants, fields, .. } => {
                let part = |part: &str, ty: &Type| self.passed_value(&part_name(name, part), ty);
                Ok(Value::Record(Kind::of(variants), each_field(by_name(fields), part)?))
            }
        }
    }
}
