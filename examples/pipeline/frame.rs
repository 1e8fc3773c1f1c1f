//! One image's trip through the devices.

use anabranch::Result;
use anabranch::prelude::*;

use crate::filters::{blur_columns, blur_rows, sobel};

/// The queues that take an image from start to end. Unless the work is split, they are one.
pub(crate) struct Line {
    pub(crate) blur: Queue,
    pub(crate) sobel: Option<Queue>,
}

impl Line {
    pub(crate) fn finish(&self) -> Result<()> {
        self.blur.finish().and(self.sobel.iter().try_for_each(Queue::finish))
    }
}

/// All the memory that one image needs, so that no two images share any.
pub(crate) struct Frame {
    pub(crate) size: [usize; 2],
    pub(crate) input: Pinned<u8>,
    pub(crate) output: Pinned<u8>,
    /// One for each line that may take the image.
    workspaces: Vec<Workspace>,
}

struct Workspace {
    image: Buffer<u8>,
    sums: Buffer<u16>,
    blurred: Buffer<u8>,
    /// If Sobel has a device of its own, its input and output there.
    elsewhere: Option<[Buffer<u8>; 2]>,
}

impl Frame {
    /// The pinned memory comes from `device`, and works with the others too.
    pub(crate) fn new(
        device: &Device,
        lines: &[Line],
        pixels: &[u8],
        size: [usize; 2],
    ) -> Result<Self> {
        let len = pixels.len();
        let (input, output) = (device.pinned(len)?, device.pinned(len)?);
        input.write()?.copy_from_slice(pixels);
        let pair = |queue: &Queue| Ok([queue.zeros(len)?, queue.zeros(len)?]);
        let workspace = |line: &Line| {
            let [image, blurred] = pair(&line.blur)?;
            let elsewhere = line.sobel.as_ref().map(pair).transpose()?;
            Ok(Workspace { image, sums: line.blur.zeros(len)?, blurred, elsewhere })
        };
        Ok(Self {
            size,
            input,
            output,
            workspaces: lines.iter().map(workspace).collect::<Result<_>>()?,
        })
    }

    /// Puts the image on the line with this index, and returns the event of its download.
    ///
    /// No event is placed. Each step follows the one before it because it uses that step's result,
    /// and on an out-of-order queue the steps of different frames overlap because they share nothing.
    pub(crate) fn enqueue(&self, index: usize, line: &Line) -> Result<Event> {
        let Workspace { image, sums, blurred, elsewhere } = &self.workspaces[index];
        line.blur.copy(&self.input, image)?;
        line.blur.launch(blur_rows(image, sums).over(self.size))?;
        line.blur.launch(blur_columns(sums, blurred).over(self.size))?;
        let (queue, blurred, edges) = match line.sobel.as_ref().zip(elsewhere.as_ref()) {
            None => (&line.blur, blurred, image),
            Some((queue, [arrived, edges])) => {
                queue.copy(blurred, arrived)?;
                (queue, arrived, edges)
            }
        };
        queue.launch(sobel(blurred, edges).over(self.size))?;
        queue.copy(edges, &self.output)
    }

    /// Wipes what an earlier run left, so that it cannot pass for this run's result.
    pub(crate) fn wipe(&self, lines: &[Line]) -> Result<()> {
        for (line, Workspace { image, sums, blurred, elsewhere }) in
            lines.iter().zip(&self.workspaces)
        {
            line.blur.fill(image, 0)?;
            line.blur.fill(sums, 0)?;
            line.blur.fill(blurred, 0)?;
            for (queue, buffers) in line.sobel.iter().zip(elsewhere) {
                buffers.iter().try_for_each(|buffer| queue.fill(buffer, 0).map(drop))?;
            }
        }
        self.output.write().map(|mut output| output.fill(0))
    }
}
