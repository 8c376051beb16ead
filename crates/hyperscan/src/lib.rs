//! Hyperscan (or Vectorscan) behind safe types.

#![allow(unsafe_code)]

mod cache;

use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_ulonglong, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use hyperscan_sys as hs;

pub use cache::{Cache, Source};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    pub bytes: Box<[u8]>,
    pub nocase: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Whole buffers; each literal is reported once at most.
    Block,
    Stream,
}

/// A literal's or a pattern's id is its index in the list that was compiled.
///
/// It lives in memory from Rust's allocator rather than malloc's, because that is where huge
/// pages are, and a scan reads its tables at random.
pub struct Database(Box<[MaybeUninit<CacheLine>]>);

#[repr(align(64))]
struct CacheLine(#[expect(dead_code, reason = "only Hyperscan reads it")] [u8; 64]);

impl std::fmt::Debug for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Database({} bytes)", size_of_val(&*self.0))
    }
}

/// Scanning was refused: the scratch space was not sized for the database, or the mode is wrong.
#[derive(Clone, Copy, Debug)]
pub struct ScanFailed;

/// Names everything besides its source that a compiled database depends on.
fn build_identity() -> String {
    let mut platform =
        hs::hs_platform_info { tune: 0, cpu_features: 0, reserved1: 0, reserved2: 0 };
    // SAFETY: `platform` is valid to write, and the version is a static C string.
    let version = unsafe {
        hs::hs_populate_platform(&mut platform);
        CStr::from_ptr(hs::hs_version())
    };
    format!("{version:?} {} {} {}", std::env::consts::ARCH, platform.tune, platform.cpu_features)
}

impl Database {
    pub fn of(source: Source<'_>) -> Result<Self, Error> {
        Cache::new(None).database(source)
    }

    /// Returns the bytes for [`load`](Self::load).
    fn compile(literals: &[Literal], mode: Mode) -> Result<Vec<u8>, Error> {
        let (mode, common) = match mode {
            Mode::Block => (hs::HS_MODE_BLOCK, hs::HS_FLAG_SINGLEMATCH),
            Mode::Stream => (hs::HS_MODE_STREAM, 0),
        };
        // Hyperscan 5.4 refuses a literal that starts with NUL, so each is spelled as a regular
        // expression, which compiles to the same literal matcher.
        let spelled: Vec<String> = literals
            .iter()
            .map(|literal| {
                literal
                    .bytes
                    .iter()
                    .map(|byte| format!("\\x{byte:02x}"))
                    .chain(["\0".into()])
                    .collect()
            })
            .collect();
        let expressions = Vec::from_iter(spelled.iter().map(|text| text.as_ptr().cast()));
        let case = |it: &Literal| if it.nocase { hs::HS_FLAG_CASELESS } else { 0 };
        let flags = Vec::from_iter(literals.iter().map(|it| common | case(it)));
        // SAFETY: each expression ends in NUL.
        unsafe { Self::serialised(&expressions, &flags, mode) }
    }

    fn compile_patterns(patterns: &[String]) -> Result<Vec<u8>, Error> {
        let text =
            |it: &String| CString::new(&**it).map_err(|_| Error("write NUL as \\x00".into()));
        let texts: Vec<_> = patterns.iter().map(text).collect::<Result<_, _>>()?;
        let expressions = Vec::from_iter(texts.iter().map(|text| text.as_ptr()));
        let flags = vec![hs::HS_FLAG_SINGLEMATCH | hs::HS_FLAG_DOTALL; texts.len()];
        // SAFETY: each expression ends in NUL.
        unsafe { Self::serialised(&expressions, &flags, hs::HS_MODE_BLOCK) }
    }

    /// # Safety
    /// Each expression is a live string that ends in NUL.
    unsafe fn serialised(
        expressions: &[*const c_char],
        flags: &[c_uint],
        mode: c_uint,
    ) -> Result<Vec<u8>, Error> {
        assert_eq!(expressions.len(), flags.len());
        let ids: Vec<c_uint> = (0..).take(flags.len()).collect();
        let (mut database, mut error) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the three arrays have `ids.len()` elements, each expression ends in NUL, and
        // all outlive the call. Whatever Hyperscan hands over is read only when set, and freed once.
        unsafe {
            hs::hs_compile_multi(
                expressions.as_ptr(),
                flags.as_ptr(),
                ids.as_ptr(),
                ids.len() as c_uint,
                mode,
                ptr::null(),
                &mut database,
                &mut error,
            );
            if let Some(details) = error.as_ref() {
                let message = CStr::from_ptr(details.message).to_string_lossy().into_owned();
                hs::hs_free_compile_error(error);
                return Err(Error(message));
            }
            let (mut bytes, mut len) = (ptr::null_mut(), 0);
            let status = hs::hs_serialize_database(database, &mut bytes, &mut len);
            let copy =
                (status == 0).then(|| std::slice::from_raw_parts(bytes.cast::<u8>(), len).to_vec());
            libc::free(bytes.cast());
            hs::hs_free_database(database);
            copy.ok_or_else(|| Error(format!("no database (error {status})")))
        }
    }

    /// `None` when the bytes fail Hyperscan's version, platform or checksum test.
    fn load(bytes: &[u8]) -> Option<Self> {
        let (start, len, mut size) = (bytes.as_ptr().cast(), bytes.len(), 0);
        // SAFETY: `start` and `len` describe `bytes`.
        checked(unsafe { hs::hs_serialized_database_size(start, len, &mut size) }).ok()?;
        let mut memory = Box::new_uninit_slice(size.div_ceil(size_of::<CacheLine>()));
        // SAFETY: `memory` is aligned, is of the size that Hyperscan asked for, and never moves.
        checked(unsafe { hs::hs_deserialize_database_at(start, len, memory.as_mut_ptr().cast()) })
            .ok()?;
        Some(Self(memory))
    }

    #[inline]
    fn as_ptr(&self) -> *const hs::hs_database_t {
        self.0.as_ptr().cast()
    }

    /// Calls `on_match` with the id and end offset of each literal found.
    pub fn scan<F: FnMut(u32, u64)>(
        &self,
        data: &[u8],
        scratch: &mut Scratch,
        mut on_match: F,
    ) -> Result<(), ScanFailed> {
        let len = c_uint::try_from(data.len()).map_err(|_| ScanFailed)?;
        // SAFETY: the scratch is borrowed exclusively, Hyperscan checks that it fits the
        // database, and the context is the `F` that the callback expects.
        checked(unsafe {
            let context = (&raw mut on_match).cast();
            hs::hs_scan(
                self.as_ptr(),
                data.as_ptr().cast(),
                len,
                0,
                scratch.0,
                Some(relay::<F>),
                context,
            )
        })
    }
}

/// One thread's working memory.
#[derive(Debug)]
pub struct Scratch(*mut hs::hs_scratch_t);

// SAFETY: scratch space has no affinity to a thread; `&mut` keeps it to one at a time.
unsafe impl Send for Scratch {}

impl Scratch {
    pub fn new<'a>(databases: impl Iterator<Item = &'a Database>) -> Result<Self, Error> {
        let mut scratch = Self(ptr::null_mut());
        for database in databases {
            // SAFETY: the pointer is null or the scratch of an earlier call, which Hyperscan grows.
            let status = unsafe { hs::hs_alloc_scratch(database.as_ptr(), &mut scratch.0) };
            if status != 0 {
                return Err(Error(format!("no scratch space (error {status})")));
            }
        }
        Ok(scratch)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // SAFETY: the scratch is ours and not in use; null is allowed.
        unsafe { hs::hs_free_scratch(self.0) };
    }
}

/// The state that lets a literal match across pieces.
#[derive(Debug)]
pub struct Stream {
    state: NonNull<hs::hs_stream_t>,
    _database: Arc<Database>,
}

// SAFETY: a stream has no affinity to a thread; `&mut` keeps it to one at a time.
unsafe impl Send for Stream {}

impl Stream {
    pub fn open(database: &Arc<Database>) -> Result<Self, ScanFailed> {
        let mut state = ptr::null_mut();
        // SAFETY: the database is valid, and the stream keeps it so.
        checked(unsafe { hs::hs_open_stream(database.as_ptr(), 0, &mut state) })?;
        Ok(Self { state: NonNull::new(state).ok_or(ScanFailed)?, _database: Arc::clone(database) })
    }

    /// As [`Database::scan`], with offsets counted from the last reset.
    pub fn scan<F: FnMut(u32, u64)>(
        &mut self,
        data: &[u8],
        scratch: &mut Scratch,
        mut on_match: F,
    ) -> Result<(), ScanFailed> {
        let len = c_uint::try_from(data.len()).map_err(|_| ScanFailed)?;
        // SAFETY: as in `Database::scan`; the stream is borrowed exclusively too.
        checked(unsafe {
            let (state, context) = (self.state.as_ptr(), (&raw mut on_match).cast());
            hs::hs_scan_stream(
                state,
                data.as_ptr().cast(),
                len,
                0,
                scratch.0,
                Some(relay::<F>),
                context,
            )
        })
    }

    #[inline]
    pub fn prefetch(&self) {
        ngfwd_wire::prefetch_bytes(self.state.as_ptr().cast(), 64);
    }

    pub fn reset(&mut self) {
        // SAFETY: without a callback no scratch is needed.
        unsafe {
            hs::hs_reset_stream(self.state.as_ptr(), 0, ptr::null_mut(), None, ptr::null_mut())
        };
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: the stream is ours, and without a callback no scratch is needed.
        unsafe { hs::hs_close_stream(self.state.as_ptr(), ptr::null_mut(), None, ptr::null_mut()) };
    }
}

#[inline]
fn checked(status: c_int) -> Result<(), ScanFailed> {
    if status == 0 { Ok(()) } else { Err(ScanFailed) }
}

unsafe extern "C" fn relay<F: FnMut(u32, u64)>(
    id: c_uint,
    _from: c_ulonglong,
    to: c_ulonglong,
    _flags: c_uint,
    context: *mut c_void,
) -> c_int {
    // SAFETY: the scan that calls this passed an exclusive pointer to a live `F`.
    unsafe { (*context.cast::<F>())(id, to) };
    0
}
