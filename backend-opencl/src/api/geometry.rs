//! Which bytes of the program's memory a buffer, rectangle or image covers.

use core::ops::Range;

use super::names::*;
use super::schema::{ImageDesc, ImageFormat};
use super::{Area, Op, Role, Signature};

/// Rows of bytes, perhaps with padding between them. On a tape they are packed, without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    pub start: u64,
    row_len: u64,
    rows: u64,
    row_pitch: u64,
    slices: u64,
    slice_pitch: u64,
}

impl Region {
    pub fn linear(start: u64, len: u64) -> Option<Region> {
        Region::new(start, [len, 1, 1], 0, 0)
    }

    /// A zero pitch means packed. Returns `None` if the end is past every address space.
    pub fn new(
        start: u64,
        [row_len, rows, slices]: [u64; 3],
        row_pitch: u64,
        slice_pitch: u64,
    ) -> Option<Region> {
        let row_pitch =
            if row_pitch == 0 || rows == 1 && slice_pitch != 0 { row_len } else { row_pitch };
        let slice_pitch = if slice_pitch == 0 { row_pitch.checked_mul(rows)? } else { slice_pitch };
        let len = row_len.checked_mul(rows)?.checked_mul(slices)?;
        let slice_len = row_pitch.checked_mul(rows.saturating_sub(1))?.checked_add(row_len)?;
        let extent = slice_pitch.checked_mul(slices.saturating_sub(1))?.checked_add(slice_len)?;
        let rows_overlap = rows > 1 && row_pitch < row_len || slices > 1 && slice_pitch < slice_len;
        // Android keeps a tag in the top byte of each heap pointer.
        if (start & (u64::MAX >> 8)).checked_add(extent)? >= 1 << 56 || rows_overlap {
            return None;
        }
        Some(if len == extent || len == 0 {
            Region { start, row_len: len, rows: 1, row_pitch: len, slices: 1, slice_pitch: len }
        } else {
            Region { start, row_len, rows, row_pitch, slices, slice_pitch }
        })
    }

    /// The number of bytes in it.
    pub fn size(&self) -> u64 {
        self.row_len * self.rows * self.slices
    }

    /// From its first byte to its last. The last row has no padding.
    pub fn span(&self) -> Range<u64> {
        let extent =
            self.slice_pitch * (self.slices - 1) + self.row_pitch * (self.rows - 1) + self.row_len;
        self.start..self.start + extent
    }

    /// The number of its pieces.
    pub fn rows(&self) -> u64 {
        self.rows * self.slices
    }

    pub fn is_packed(&self) -> bool {
        self.rows == 1 && self.slices == 1
    }

    /// Whether it has no padding, and holds every byte of `other`.
    pub fn covers(&self, other: &Region) -> bool {
        self.is_packed() && self.start <= other.start && other.span().end <= self.span().end
    }

    /// The same shape somewhere else.
    pub fn at(&self, start: u64) -> Region {
        Region { start, ..*self }
    }

    /// The addresses of the packed bytes in `part`, in order.
    pub fn pieces(&self, part: Range<u64>) -> impl Iterator<Item = Range<u64>> + use<> {
        let (region, mut at, end) = (*self, part.start, part.end.min(self.size()));
        core::iter::from_fn(move || {
            let row = at.checked_div(region.row_len).filter(|_| at < end)?;
            let column = at % region.row_len;
            let start = region.start
                + row / region.rows * region.slice_pitch
                + row % region.rows * region.row_pitch
                + column;
            let len = (region.row_len - column).min(end - at);
            at += len;
            Some(start..start + len)
        })
    }

    /// Whether they share a byte, which two rectangles side by side in one array do not.
    pub fn overlaps(&self, other: &Region) -> bool {
        if !overlap(&self.span(), &other.span()) {
            return false;
        }
        let (mut ours, mut theirs) =
            (self.pieces(0..u64::MAX).peekable(), other.pieces(0..u64::MAX).peekable());
        while let (Some(a), Some(b)) = (ours.peek(), theirs.peek()) {
            if overlap(a, b) {
                return true;
            }
            if a.end <= b.start {
                ours.next()
            } else {
                theirs.next()
            };
        }
        false
    }

    /// Copies the packed bytes from `offset` on into `out`.
    ///
    /// # Safety
    /// The region is readable.
    pub unsafe fn read(&self, offset: u64, mut out: &mut [u8]) {
        for piece in self.pieces(offset..offset + out.len() as u64) {
            let Some(part) = out.split_off_mut(..(piece.end - piece.start) as usize) else { break };
            // SAFETY: the piece is within the region, and as long as `part`.
            unsafe {
                core::ptr::copy_nonoverlapping(
                    piece.start as *const u8,
                    part.as_mut_ptr(),
                    part.len(),
                )
            };
        }
    }

    /// Copies `bytes` over the packed bytes from `offset` on.
    ///
    /// # Safety
    /// The region is writable.
    pub unsafe fn write(&self, offset: u64, mut bytes: &[u8]) {
        for piece in self.pieces(offset..offset + bytes.len() as u64) {
            let Some(part) = bytes.split_off(..(piece.end - piece.start) as usize) else { break };
            // SAFETY: the piece is within the region, and as long as `part`.
            unsafe {
                core::ptr::copy_nonoverlapping(part.as_ptr(), piece.start as *mut u8, part.len())
            };
        }
    }
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}

/// What the layout of an image's pixels in the program's memory depends on.
#[derive(Clone, Copy, Debug)]
pub struct ImageKind {
    pub image_type: u32,
    pub element_size: u64,
}

impl ImageKind {
    pub fn region(
        self,
        start: u64,
        [width, height, depth]: [u64; 3],
        row_pitch: u64,
        slice_pitch: u64,
    ) -> Option<Region> {
        let row_len = width.checked_mul(self.element_size)?;
        // The images of a 1D array are counted by the height, and are a slice pitch apart.
        let is_1d_array = i64::from(self.image_type) == CL_MEM_OBJECT_IMAGE1D_ARRAY;
        let size = if is_1d_array { [row_len, 1, height] } else { [row_len, height, depth] };
        Region::new(start, size, row_pitch, slice_pitch)
    }
}

impl ImageFormat {
    /// The bytes in a pixel. For a vendor's own format it is the most that any format has.
    pub fn element_size(&self) -> u64 {
        #[allow(non_upper_case_globals)]
        let channels = match self.order.into() {
            CL_R | CL_A | CL_INTENSITY | CL_LUMINANCE | CL_DEPTH => 1,
            CL_RG | CL_RA | CL_Rx => 2,
            CL_RGB | CL_RGx | CL_sRGB => 3,
            _ => 4,
        };
        match self.data_type.into() {
            CL_UNORM_SHORT_565 | CL_UNORM_SHORT_555 => 2,
            CL_UNORM_INT_101010 | CL_UNORM_INT_101010_2 => 4,
            CL_SNORM_INT8 | CL_UNORM_INT8 | CL_SIGNED_INT8 | CL_UNSIGNED_INT8 => channels,
            CL_SNORM_INT16 | CL_UNORM_INT16 | CL_SIGNED_INT16 | CL_UNSIGNED_INT16
            | CL_HALF_FLOAT => 2 * channels,
            _ => 4 * channels,
        }
    }
}

impl ImageDesc {
    /// The `region` that covers the whole image.
    pub fn extent(&self) -> [u64; 3] {
        match self.image_type.into() {
            CL_MEM_OBJECT_IMAGE1D_ARRAY => [self.width, self.array_size, 1],
            CL_MEM_OBJECT_IMAGE2D => [self.width, self.height, 1],
            CL_MEM_OBJECT_IMAGE2D_ARRAY => [self.width, self.height, self.array_size],
            CL_MEM_OBJECT_IMAGE3D => [self.width, self.height, self.depth],
            _ => [self.width, 1, 1],
        }
    }

    /// Its pixels at `start`, with its own pitches.
    pub fn region(&self, start: u64, element_size: u64) -> Option<Region> {
        ImageKind { image_type: self.image_type, element_size }.region(
            start,
            self.extent(),
            self.row_pitch,
            self.slice_pitch,
        )
    }
}

/// The arguments of a call, in the program or on a tape.
pub trait Arguments {
    fn signature(&self) -> &'static Signature;
    /// A parameter that is passed by value.
    fn word(&self, index: usize) -> u64;
    /// What a parameter points to, if it was there to read.
    fn read<T: zerocopy::FromBytes>(&self, index: usize) -> Option<T>;

    /// The parameter with this name, or 0 if there is none.
    fn named(&self, name: &str) -> u64 {
        self.signature().index(name).map_or(0, |index| self.word(index))
    }

    /// The first parameter with this role, or 0 if there is none.
    fn with_role(&self, role: Role) -> u64 {
        self.signature().find(role).map_or(0, |index| self.word(index))
    }

    fn read_named<T: zerocopy::FromBytes>(&self, name: &str) -> Option<T> {
        self.read(self.signature().index(name)?)
    }

    /// The program's side of a read or a write, if its `ptr` were `ptr`.
    fn host_region(&self, ptr: u64, image: impl FnOnce() -> Option<ImageKind>) -> Option<Region> {
        // Both pitches come just before the pointer.
        let pitches =
            || self.signature().find(Role::Host).map(|at| (self.word(at - 2), self.word(at - 1)));
        match self.signature().op {
            Op::Read(Area::Image) | Op::Write(Area::Image) => {
                let (row_pitch, slice_pitch) = pitches()?;
                image()?.region(ptr, self.read_named("region")?, row_pitch, slice_pitch)
            }
            Op::Read(Area::Rect) | Op::Write(Area::Rect) => {
                let ([x, y, z], size): ([u64; 3], [u64; 3]) =
                    (self.read_named("host_origin")?, self.read_named("region")?);
                let (row_pitch, slice_pitch) = pitches()?;
                let row_pitch = if row_pitch == 0 { size[0] } else { row_pitch };
                let slice_pitch =
                    if slice_pitch == 0 { row_pitch.checked_mul(size[1])? } else { slice_pitch };
                let offset = z
                    .checked_mul(slice_pitch)?
                    .checked_add(y.checked_mul(row_pitch)?)?
                    .checked_add(x)?;
                Region::new(ptr.checked_add(offset)?, size, row_pitch, slice_pitch)
            }
            _ => Region::linear(ptr, self.named("size")),
        }
    }

    /// The image that the call creates, if it creates one.
    fn image_desc(&self) -> Option<ImageDesc> {
        let signature = self.signature();
        if signature.index("image_width").is_none() {
            return self.read_named("image_desc");
        }
        let is_3d = signature.index("image_depth").is_some();
        Some(ImageDesc {
            image_type: if is_3d { CL_MEM_OBJECT_IMAGE3D } else { CL_MEM_OBJECT_IMAGE2D } as u32,
            width: self.named("image_width"),
            height: self.named("image_height"),
            depth: self.named("image_depth"),
            row_pitch: self.named("image_row_pitch"),
            slice_pitch: self.named("image_slice_pitch"),
            ..ImageDesc::default()
        })
    }

    /// The `cl_mem_flags` of a new object. One that Arm's extension imports uses the program's memory,
    /// and the host's access to it is only a hint.
    fn memory_flags(&self) -> i64 {
        let flags = self.named("flags") as i64;
        match self.signature().id {
            super::Id::clImportMemoryARM => {
                flags & (CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY)
                    | CL_MEM_USE_HOST_PTR
            }
            _ => flags,
        }
    }

    /// The `cl_map_flags` of a map. No flags allows everything.
    fn map_flags(&self) -> i64 {
        match self.with_role(Role::Flags(super::label("cl_map_flags"))) as i64 {
            0 => CL_MAP_READ | CL_MAP_WRITE,
            flags => flags,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_row_has_no_padding() {
        let region = Region::new(100, [3, 2, 2], 5, 20).unwrap();
        assert_eq!((region.size(), region.span()), (12, 100..128));
        assert_eq!(
            region.pieces(2..10).collect::<Vec<_>>(),
            [102..103, 105..108, 120..123, 125..126]
        );
    }

    #[test]
    fn tiles_of_one_array_do_not_overlap() {
        let tile = |start| Region::new(start, [4, 4, 1], 8, 0).unwrap();
        assert!(!tile(0).overlaps(&tile(4)));
        assert!(tile(0).overlaps(&tile(27)));
    }

    #[test]
    fn absurd_sizes_are_refused() {
        assert_eq!(Region::new(0, [u64::MAX, 2, 1], 0, 0), None);
        assert_eq!(Region::new(0, [8, 2, 1], 4, 0), None);
        assert_eq!(Region::linear(u64::MAX - 1, 8), None);
    }

    #[test]
    fn a_tagged_pointer_keeps_its_tag() {
        let tagged = 0xb400_0070_0000_0000;
        assert_eq!(Region::linear(tagged, 64).map(|region| region.start), Some(tagged));
    }
}
