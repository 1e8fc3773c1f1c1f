//! Declares what a backend uses of a driver that is loaded at run time. The lists of names let tests check all of it.

/// Declares constants, and `CONSTANTS` with their names.
#[doc(hidden)]
#[macro_export]
macro_rules! driver_constants {
    ($($name:ident = $value:expr,)*) => {
        $(pub const $name: std::ffi::c_uint = $value;)*

        /// The names of all the constants.
        pub const CONSTANTS: &[&str] = &[$(stringify!($name)),*];
    };
}

/// Declares a `Table` of functions, in a crate that depends on `libloading`.
#[doc(hidden)]
#[macro_export]
macro_rules! driver_table {
    (
        required { $(fn $name:ident($($parameter:ty),*) -> $result:ty;)* }
        optional { $(fn $extra:ident($($extra_parameter:ty),*) -> $extra_result:ty;)* }
    ) => {
        /// The driver's functions.
        pub struct Table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $result,)*
            $(pub $extra: Option<unsafe extern "C" fn($($extra_parameter),*) -> $extra_result>,)*
            _library: libloading::Library,
        }

        impl Table {
            pub const REQUIRED: &[&str] = &[$(stringify!($name)),*];
            pub const OPTIONAL: &[&str] = &[$(stringify!($extra)),*];

            /// The optional functions that this driver lacks.
            pub fn missing(&self) -> Vec<&'static str> {
                let all: &[Option<&str>] = &[$(self.$extra.is_none().then_some(stringify!($extra))),*];
                all.iter().flatten().copied().collect()
            }

            /// Fails with the name of a required function that is missing.
            ///
            /// # Safety
            /// The library is the driver that has these functions.
            pub(crate) unsafe fn new(library: libloading::Library) -> Result<Self, &'static str> {
                // SAFETY: these are the signatures in the driver's header, and the table keeps the library.
                unsafe {
                    Ok(Self {
                        $($name: *library.get(stringify!($name)).map_err(|_| stringify!($name))?,)*
                        $($extra: library.get(stringify!($extra)).ok().map(|symbol| *symbol),)*
                        _library: library,
                    })
                }
            }
        }
    };
}
