//! Which collective MPI routine a thread is in.

use std::cell::Cell;

macro_rules! routines {
    ($($variant:ident $name:literal,)+) => {
        /// A collective routine, or its split or nonblocking form.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Routine { $($variant,)+ }

        impl Routine {
            const ALL: &[Self] = &[$(Self::$variant,)+];

            pub(crate) fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }
        }
    };
}

routines! {
    Open "MPI_File_open",
    Close "MPI_File_close",
    Sync "MPI_File_sync",
    SetSize "MPI_File_set_size",
    Preallocate "MPI_File_preallocate",
    SetInfo "MPI_File_set_info",
    SetView "MPI_File_set_view",
    SetAtomicity "MPI_File_set_atomicity",
    SeekShared "MPI_File_seek_shared",
    Statistics "File::statistics",
    Finalize "MPI_Finalize",
    ReadAll "MPI_File_read_all",
    WriteAll "MPI_File_write_all",
    ReadAtAll "MPI_File_read_at_all",
    WriteAtAll "MPI_File_write_at_all",
    IreadAll "MPI_File_iread_all",
    IwriteAll "MPI_File_iwrite_all",
    IreadAtAll "MPI_File_iread_at_all",
    IwriteAtAll "MPI_File_iwrite_at_all",
    ReadOrdered "MPI_File_read_ordered",
    WriteOrdered "MPI_File_write_ordered",
}

thread_local! {
    static CURRENT: Cell<Routine> = const { Cell::new(Routine::Open) };
}

impl Routine {
    /// Runs `body` as this routine.
    pub(crate) fn run<T>(self, body: impl FnOnce() -> T) -> T {
        let outer = CURRENT.replace(self);
        let answer = body();
        CURRENT.set(outer);
        answer
    }

    pub(crate) fn current() -> Self {
        CURRENT.get()
    }

    pub(super) fn numbered(number: u8) -> Option<Self> {
        Self::ALL.get(usize::from(number)).copied()
    }

    /// Only ranks whose routines agree in this can take a step together. Others would misread each other's words.
    pub(super) fn purpose(self) -> u8 {
        match self {
            Self::ReadOrdered | Self::WriteOrdered => Self::ReadOrdered as u8,
            _ => (self as u8).min(Self::ReadAll as u8),
        }
    }
}
