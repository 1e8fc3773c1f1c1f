//! Reads images, and writes results without overwriting an input or another result.

use std::collections::HashSet;
use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::io::{self, Cursor};
use std::path::{Path, PathBuf};

use image::codecs::png::PngEncoder;
use image::metadata::Orientation;
use image::{
    DynamicImage, ExtendedColorType, GrayImage, ImageDecoder, ImageEncoder, ImageFormat,
    ImageReader, Limits,
};

pub(crate) type Failure = Box<dyn Error + Send + Sync>;

/// A PNG or JPEG, whatever its name says, as 8-bit grey and the way up that a viewer shows it.
pub(crate) fn read_grey(path: &Path) -> Result<GrayImage, Failure> {
    let bytes = std::fs::read(path)?;
    let mut reader = ImageReader::new(Cursor::new(&bytes)).with_guessed_format()?;
    match reader.format() {
        Some(ImageFormat::Jpeg) if is_cut_short(&bytes) => {
            return Err("the JPEG is cut short".into());
        }
        Some(ImageFormat::Png | ImageFormat::Jpeg) => {}
        _ => return Err("not a PNG or JPEG image".into()),
    }
    let mut limits = Limits::default();
    limits.max_alloc = Some(4 << 30);
    reader.limits(limits.clone());
    let mut decoder = reader.into_decoder()?;
    limits.reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(image.into_luma8())
}

/// Whether a JPEG lacks its end marker. The decoder would fill in the missing rows without a word.
fn is_cut_short(jpeg: &[u8]) -> bool {
    let mut rest = jpeg;
    loop {
        rest = match rest {
            [] => return true,
            [0xff, 0xd9, ..] => return false,
            // A segment with a length, which may hold a thumbnail with an end marker of its own.
            [0xff, 0xc0..=0xcf | 0xda..=0xfe, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            [_, later @ ..] => later,
        };
    }
}

pub(crate) fn encode_png(pixels: &[u8], [width, height]: [usize; 2]) -> Result<Vec<u8>, Failure> {
    let mut png = Vec::new();
    PngEncoder::new(&mut png).write_image(
        pixels,
        width.try_into()?,
        height.try_into()?,
        ExtendedColorType::L8,
    )?;
    Ok(png)
}

/// The folder for results.
pub(crate) struct Folder {
    path: PathBuf,
    /// The inputs and the results so far, by every name that replacing a file could reach them by.
    protected: HashSet<PathBuf>,
    /// The inputs' stems, which a result that has to take another name must leave to them.
    stems: HashSet<OsString>,
}

impl Folder {
    pub(crate) fn create(path: &Path, inputs: &[PathBuf]) -> io::Result<Self> {
        std::fs::create_dir_all(path)?;
        let protected = inputs.iter().flat_map(|input| names_of(input)).collect();
        Ok(Self {
            path: path.to_owned(),
            protected,
            stems: inputs.iter().map(|input| stem(input).to_owned()).collect(),
        })
    }

    /// Writes `<stem>.png`; or, if an input or an earlier result has that name, `<stem>-2.png` and
    /// so on. Returns the path if it is not the first.
    pub(crate) fn write(&mut self, input: &Path, png: &[u8]) -> io::Result<Option<PathBuf>> {
        let (mut name, mut number) = (stem(input).to_owned(), 1);
        let path = loop {
            let path = self.path.join(&name).with_added_extension("png");
            let promised = number > 1 && self.stems.contains(&name);
            if !promised && !names_of(&path).any(|name| self.protected.contains(&name)) {
                break path;
            }
            number += 1;
            name = stem(input).to_owned();
            name.push(format!("-{number}"));
        };
        // Renaming leaves no half-written result, and never writes through a link.
        let partial = self.path.join(format!(".{}.partial", std::process::id()));
        let written = std::fs::write(&partial, png).and_then(|()| std::fs::rename(&partial, &path));
        if let Err(error) = written {
            let _ = std::fs::remove_file(&partial);
            return Err(io::Error::new(
                error.kind(),
                format!("cannot write {}: {error}", path.display()),
            ));
        }
        self.protected.extend(names_of(&path));
        Ok((number > 1).then_some(path))
    }
}

fn stem(path: &Path) -> &OsStr {
    path.file_stem().unwrap_or_default()
}

/// The directory entry that `path` names, and the file that it leads to.
fn names_of(path: &Path) -> impl Iterator<Item = PathBuf> {
    let entry = || {
        Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    entry().into_iter().chain(path.canonicalize())
}
