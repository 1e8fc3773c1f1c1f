//! A device's identity and health.

mod health;

pub(crate) use health::Health;

use crate::backend::Driver;
use crate::error::{DriverError, Error};
use crate::info::{Capability, DeviceInfo, DeviceSpec};

/// An open device. It lives until the process ends, and its address is its identity.
pub(crate) struct Device {
    pub(crate) driver: &'static dyn Driver,
    pub(crate) info: DeviceInfo,
    pub(crate) health: Health,
    /// Its [`Capability::ConcurrentSlices`], which every submission asks about.
    pub(crate) has_concurrent_slices: bool,
}

impl Device {
    pub(crate) fn open(spec: DeviceSpec, driver: Box<dyn Driver>) -> &'static Self {
        let driver = Box::leak(driver);
        let (info, health) = (
            DeviceInfo { spec, description: driver.describe() },
            Health::new(driver.survives_fork()),
        );
        let has_concurrent_slices = info.supports(Capability::ConcurrentSlices);
        Box::leak(Box::new(Self { driver, info, health, has_concurrent_slices }))
    }

    /// Its name, for messages.
    pub(crate) fn spec(&self) -> DeviceSpec {
        self.info.spec()
    }

    pub(crate) fn error(&self, cause: DriverError) -> Error {
        Error::Driver { device: self.spec(), cause }
    }

    #[inline]
    pub(crate) fn is_lost(&self) -> bool {
        self.health.loss().is_some()
    }

    pub(crate) fn lose(&self, cause: DriverError) {
        self.health.lose(Error::DeviceLost { device: self.spec(), cause });
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}
