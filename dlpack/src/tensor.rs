//! Owns a managed tensor.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::{NonNull, null_mut};

use anabranch_core::{Error, Result};

use crate::sys::{
    DLDataType, DLDevice, DLManagedTensor, DLManagedTensorVersioned, DLPACK_FLAG_BITMASK_READ_ONLY,
    DLPackVersion, DLTensor,
};

/// The version of the tensors that are made here. All that have its major number are understood.
pub const VERSION: DLPackVersion = DLPackVersion { major: 1, minor: 0 };

/// A tensor of DLPack's. Dropping it calls its deleter.
pub struct Tensor(NonNull<DLManagedTensorVersioned>);

// SAFETY: whoever makes one promises that any thread may read it and call its deleter.
unsafe impl Send for Tensor {}

/// A managed tensor of either kind, and what that keeps alive.
#[repr(C)]
struct Managed<Header, Owner> {
    header: Header,
    owner: Owner,
}

impl<Header, Owner> Managed<Header, Owner> {
    /// # Safety
    /// The header is that of a leaked box of this type, which nothing uses again.
    unsafe extern "C" fn delete(header: *mut Header) {
        // SAFETY: passed on to the caller.
        drop(unsafe { Box::from_raw(header.cast::<Self>()) });
    }

    fn leak(self) -> NonNull<Header> {
        NonNull::from(Box::leak(Box::new(self))).cast()
    }
}

/// Calls the deleter of a tensor without a version.
struct Unversioned(NonNull<DLManagedTensor>);

// SAFETY: as for `Tensor`.
unsafe impl Send for Unversioned {}

impl Drop for Unversioned {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours, and is not used again.
        unsafe { self.0.as_ref().deleter.inspect(|delete| delete(self.0.as_ptr())) };
    }
}

impl Tensor {
    /// Takes over a tensor, such as that in a Python capsule named `dltensor_versioned`.
    ///
    /// # Safety
    /// The tensor is valid, tells the truth about its memory, and is the caller's to give away. Any thread may call its
    /// deleter.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if it has another major version. It is deleted then.
    #[track_caller]
    pub unsafe fn from_raw(managed: NonNull<DLManagedTensorVersioned>) -> Result<Self> {
        // SAFETY: every version starts with the version, the context and the deleter.
        let (tensor, major) = (Self(managed), unsafe { (*managed.as_ptr()).version.major });
        if major == VERSION.major {
            return Ok(tensor);
        }
        let expected = format!("of DLPack {}, and is of DLPack {major}", VERSION.major);
        Err(Error::invalid_argument("from_raw", "managed", &expected))
    }

    /// The same for a tensor from before DLPack 1, in a capsule named `dltensor`.
    ///
    /// # Safety
    /// As for [`Tensor::from_raw`].
    pub unsafe fn from_unversioned(managed: NonNull<DLManagedTensor>) -> Self {
        // SAFETY: passed on to the caller.
        unsafe { Self::new(managed.as_ref().dl_tensor, 0, Unversioned(managed)) }
    }

    /// # Safety
    /// The description is true, and `owner` keeps alive all that it points to.
    pub(crate) unsafe fn new<Owner: Send + 'static>(
        dl_tensor: DLTensor,
        flags: u64,
        owner: Owner,
    ) -> Self {
        let deleter = Some(Managed::<DLManagedTensorVersioned, Owner>::delete as _);
        let header = DLManagedTensorVersioned {
            version: VERSION,
            manager_ctx: null_mut(),
            deleter,
            flags,
            dl_tensor,
        };
        Self(Managed { header, owner }.leak())
    }

    /// Gives the tensor to a consumer, which has to call its deleter.
    #[must_use = "the memory is kept until the deleter is called"]
    pub fn into_raw(self) -> NonNull<DLManagedTensorVersioned> {
        ManuallyDrop::new(self).0
    }

    /// The same for a consumer from before DLPack 1.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if it is read-only, which such a consumer cannot be told.
    #[track_caller]
    pub fn into_unversioned(self) -> Result<NonNull<DLManagedTensor>> {
        if self.is_read_only() {
            return Err(Error::invalid_argument(
                "into_unversioned",
                "self",
                "other than read-only",
            ));
        }
        let deleter = Some(Managed::<DLManagedTensor, Self>::delete as _);
        let header =
            DLManagedTensor { dl_tensor: *self.description(), manager_ctx: null_mut(), deleter };
        Ok(Managed { header, owner: self }.leak())
    }

    fn managed(&self) -> &DLManagedTensorVersioned {
        // SAFETY: the tensor is ours, and of this version.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn description(&self) -> &DLTensor {
        &self.managed().dl_tensor
    }

    /// Where its memory is.
    pub fn device(&self) -> DLDevice {
        self.description().device
    }

    /// The type of its elements.
    pub fn element(&self) -> DLDataType {
        self.description().dtype
    }

    /// Whether its memory must not be written.
    pub fn is_read_only(&self) -> bool {
        self.managed().flags & DLPACK_FLAG_BITMASK_READ_ONLY != 0
    }

    /// The number of elements along each axis.
    pub fn shape(&self) -> &[i64] {
        self.along_axes(self.description().shape).unwrap_or_default()
    }

    /// In elements. They may be absent if the elements adjoin, the last axis fastest.
    pub(crate) fn strides(&self) -> Option<&[i64]> {
        self.along_axes(self.description().strides)
    }

    fn along_axes(&self, first: *const i64) -> Option<&[i64]> {
        let axes = usize::try_from(self.description().ndim).ok().filter(|_| !first.is_null())?;
        // SAFETY: each of a valid tensor's two lists has a number for each axis, unless it is null.
        Some(unsafe { std::slice::from_raw_parts(first, axes) })
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        let managed = self.0.as_ptr();
        // SAFETY: the tensor is ours and is not used again, and every version has its deleter here.
        unsafe { (*managed).deleter.inspect(|delete| delete(managed)) };
    }
}

impl fmt::Debug for Tensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Tensor({:?} of {} on {:?})", self.shape(), self.element(), self.device())
    }
}
