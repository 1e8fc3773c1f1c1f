//! Adds glam's vectors and matrices, and complex numbers, to a random function.
//!
//! All parts are small whole numbers, and one factor of each product is below 8. So no result is rounded,
//! whether or not a device fuses a multiply and an add.

use crate::author::Author;

impl Author {
    fn digit(&mut self, depth: u32) -> String {
        format!("(({} % 8) as f32)", self.value("i16", depth))
    }

    fn small_vector(&mut self, depth: u32) -> String {
        match self.random.u8(..4) {
            0 => format!("vec3({}, 2.0, {})", self.digit(depth), self.digit(depth)),
            1 => format!("Vec2::splat({}).perp().extend(1.0)", self.digit(depth)),
            2 => format!("({{ {} point }})", self.statement(depth)),
            _ => self.pick(&["point", "point", "Vec3::NEG_Y"]).to_owned(),
        }
    }

    fn vector(&mut self, depth: u32) -> String {
        let Some(depth) = depth.checked_sub(1) else { return self.small_vector(0) };
        let (any, small) = (self.vector(depth), self.small_vector(depth));
        let text = match self.random.u8(..6) {
            0 | 1 => format!("{any} {} {small}", self.pick(&["+", "-", "*"])),
            2 => format!("{} * -{any}", self.digit(depth)),
            3 => format!("{any}.{}({small})", self.pick(&["cross", "min", "max"])),
            4 => format!("Mat3::from_cols({small}, Vec3::X, point).transpose() * {any}"),
            _ => format!("(Mat4::from_translation({small}) * {any}.extend(1.0)).truncate().abs()"),
        };
        format!("({text})")
    }

    fn complex(&mut self, depth: u32) -> String {
        let small = format!("Complex::new({}, point.y)", self.digit(depth));
        let Some(depth) = depth.checked_sub(1) else { return small };
        let any = self.complex(depth);
        let text = match self.random.u8(..4) {
            0 | 1 => format!("{any} {} {small}", self.pick(&["+", "-", "*"])),
            2 => format!("{any}.conj().scale({})", self.digit(depth)),
            _ => format!("[{small}, -{any}].into_iter().sum::<Complex<f32>>()"),
        };
        format!("({text})")
    }

    /// An `i32`.
    pub(crate) fn foreign_value(&mut self, depth: u32) -> String {
        let float = match self.random.u8(..4) {
            0 => format!("{}.dot({})", self.vector(depth), self.small_vector(depth)),
            1 => format!("{}[u8_ as usize % 3]", self.vector(depth)),
            _ => format!("{}.{}", self.complex(depth), self.pick(&["re", "im", "l1_norm()"])),
        };
        format!("({float} as i32)")
    }

    pub(crate) fn foreign_statement(&mut self, depth: u32) -> String {
        let (op, operand) = (self.pick(&["=", "+=", "*="]), self.vector(depth));
        format!(
            "{{ let operand = {operand}; point {op} operand; point = point.map(|it| (it as i32 % 8) as f32); }}"
        )
    }
}
