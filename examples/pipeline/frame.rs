//! One image's trip through the device.

use std::time::{Duration, Instant};

use anabranch::Result;
use anabranch::prelude::*;

use crate::filters::{blur_columns, blur_rows, sobel};

/// All the memory that one image needs, so that no two images share any.
pub(crate) struct Frame {
    pub(crate) size: [usize; 2],
    pub(crate) input: Pinned<u8>,
    pub(crate) output: Pinned<u8>,
    image: Buffer<u8>,
    sums: Buffer<u16>,
    blurred: Buffer<u8>,
}

impl Frame {
    pub(crate) fn new(
        device: &Device,
        queue: &Queue,
        pixels: &[u8],
        size: [usize; 2],
    ) -> Result<Self> {
        let len = pixels.len();
        let (input, output) = (device.pinned(len)?, device.pinned(len)?);
        input.write()?.copy_from_slice(pixels);
        Ok(Self {
            size,
            input,
            output,
            image: queue.zeros(len)?,
            sums: queue.zeros(len)?,
            blurred: queue.zeros(len)?,
        })
    }

    /// No event is placed. Each step follows the one before it because it uses that step's result,
    /// and on an out-of-order queue the steps of different frames overlap because they share nothing.
    fn enqueue(&self, queue: &Queue) -> Result<()> {
        queue.copy(&self.input, &self.image)?;
        queue.launch(blur_rows(&self.image, &self.sums).over(self.size))?;
        queue.launch(blur_columns(&self.sums, &self.blurred).over(self.size))?;
        queue.launch(sobel(&self.blurred, &self.image).over(self.size))?;
        queue.copy(&self.image, &self.output)?;
        Ok(())
    }

    /// Wipes what an earlier run left, so that it cannot pass for this run's result.
    fn wipe(&self, queue: &Queue) -> Result<()> {
        queue.fill(&self.image, 0)?;
        queue.fill(&self.sums, 0)?;
        queue.fill(&self.blurred, 0)?;
        queue.copy(&self.image, &self.output).map(drop)
    }
}

/// Filters every frame, and returns the time from the first upload to the last download.
pub(crate) fn run<'a>(
    frames: impl Iterator<Item = &'a Frame> + Clone,
    queue: &Queue,
) -> Result<Duration> {
    frames.clone().try_for_each(|frame| frame.wipe(queue))?;
    queue.finish()?;
    let start = Instant::now();
    frames.into_iter().try_for_each(|frame| frame.enqueue(queue))?;
    queue.finish()?;
    Ok(start.elapsed())
}
