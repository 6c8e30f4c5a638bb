! MPI-IO through one Fortran binding, chosen with -DMPIF_H, -DUSE_MPI or -DUSE_MPI_F08.
#ifdef USE_MPI_F08
#define HANDLE(kind) type(kind)
#define STATUS(name) type(MPI_Status) :: name
#define STATUSES(name, count) type(MPI_Status) :: name(count)
#else
#define HANDLE(kind) integer
#define STATUS(name) integer :: name(MPI_STATUS_SIZE)
#define STATUSES(name, count) integer :: name(MPI_STATUS_SIZE, count)
#endif
#define CHECK(condition) call check(condition, __LINE__)
#define OK(call_) call call_; CHECK(error == MPI_SUCCESS)

module callbacks
#if defined(USE_MPI_F08)
  use mpi_f08
  use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
#elif defined(USE_MPI)
  use mpi
#endif
  implicit none
#ifdef MPIF_H
  include 'mpif.h'
#endif
  integer :: heard_calls = 0, heard_code
  HANDLE(MPI_File) :: heard_file
contains
  subroutine check(holds, line)
    logical, intent(in) :: holds
    integer, intent(in) :: line
    if (holds) return
    print *, 'the check failed in line', line
    error stop 1
  end subroutine

  integer function class_of(code)
    integer, intent(in) :: code
    integer :: error
    call MPI_Error_class(code, class_of, error)
  end function

  subroutine hear(file, code)
    HANDLE(MPI_File) :: file
    integer :: code
    heard_calls = heard_calls + 1
    heard_file = file
    heard_code = code
  end subroutine

  ! Stores integers with the representation's state added.
  subroutine add_state(user, datatype, count, stored, position, state, error)
    HANDLE(MPI_Datatype) :: datatype
    integer :: count, error
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
#ifdef USE_MPI_F08
    type(c_ptr), value :: user, stored
    integer, pointer :: from(:), to(:)
    call c_f_pointer(user, from, [position + count])
    call c_f_pointer(stored, to, [count])
    to = from(position + 1:) + int(state)
#else
    integer :: user(*), stored(count)
    stored = user(position + 1:position + count) + int(state)
#endif
    error = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine integer_extent(datatype, extent, state, error)
    HANDLE(MPI_Datatype) :: datatype
    integer(MPI_ADDRESS_KIND) :: extent, state
    integer :: error
    extent = 4
    error = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. state == 100)
  end subroutine
end module

program fortran
  use callbacks
  implicit none
  integer(MPI_OFFSET_KIND), parameter :: start = 0
  integer(MPI_OFFSET_KIND) :: at
  integer, asynchronous :: mine(4), got(4)
  integer :: rank, error, count
  HANDLE(MPI_File) :: file

  OK(MPI_Init(error))
  OK(MPI_Comm_rank(MPI_COMM_WORLD, rank, error))
  mine = [1, 2, 3, 4] + 4 * rank
  at = 4 * rank
  OK(MPI_File_open(MPI_COMM_WORLD, 'data  ', MPI_MODE_CREATE + MPI_MODE_RDWR, MPI_INFO_NULL, file, error))
  call served_by_adio
  call transfers
  call representation
  call handlers
  OK(MPI_File_close(file, error))
  CHECK(file == MPI_FILE_NULL)
  OK(MPI_Finalize(error))
contains
  subroutine served_by_adio
    HANDLE(MPI_Info) :: info
    integer :: length
    logical :: found
    OK(MPI_File_get_info(file, info, error))
    OK(MPI_Info_get_valuelen(info, 'adio_driver', length, found, error))
    CHECK(found)
    OK(MPI_Info_free(info, error))
  end subroutine

  subroutine transfers
    HANDLE(MPI_Request) :: requests(1)
    STATUS(status)
    STATUSES(statuses, 1)
    OK(MPI_File_set_view(file, start, MPI_INTEGER, MPI_INTEGER, 'native', MPI_INFO_NULL, error))
    OK(MPI_File_write_at_all(file, at, mine, 4, MPI_INTEGER, MPI_STATUS_IGNORE, error))
    OK(MPI_File_iread_at(file, at, got, 4, MPI_INTEGER, requests(1), error))
    OK(MPI_Waitall(1, requests, statuses, error))
    CHECK(all(got == mine) .and. requests(1) == MPI_REQUEST_NULL)
    OK(MPI_File_read_ordered(file, got, 3, MPI_INTEGER, status, error))
    OK(MPI_Get_count(status, MPI_INTEGER, count, error))
    CHECK(count == 3 .and. got(1) == 3 * rank + 1)
  end subroutine

  subroutine representation
    integer(MPI_ADDRESS_KIND) :: state
#ifdef USE_MPI
    external :: MPI_CONVERSION_FN_NULL  ! The module of MPICH 4 lacks it.
#endif
    state = 100
    OK(MPI_Register_datarep('raised ', MPI_CONVERSION_FN_NULL, add_state, integer_extent, state, error))
    state = 0
    OK(MPI_File_set_view(file, start, MPI_INTEGER, MPI_INTEGER, 'raised', MPI_INFO_NULL, error))
    OK(MPI_File_write_at(file, at, mine, 4, MPI_INTEGER, MPI_STATUS_IGNORE, error))
    OK(MPI_File_read_at(file, at, got, 4, MPI_INTEGER, MPI_STATUS_IGNORE, error))
    CHECK(all(got == mine + 100))
    call MPI_Register_datarep('raised', MPI_CONVERSION_FN_NULL, add_state, integer_extent, state, error)
    CHECK(class_of(error) == MPI_ERR_DUP_DATAREP)
  end subroutine

  subroutine handlers
    HANDLE(MPI_Errhandler) :: handler, copy
    HANDLE(MPI_File) :: full
    HANDLE(MPI_Request) :: request
    OK(MPI_File_create_errhandler(hear, handler, error))
    OK(MPI_File_set_errhandler(file, handler, error))
    OK(MPI_File_set_errhandler(MPI_FILE_NULL, handler, error))
    OK(MPI_File_get_errhandler(file, copy, error))
    CHECK(copy == handler)
    OK(MPI_Errhandler_free(copy, error))
    OK(MPI_Errhandler_free(handler, error))

    OK(MPI_File_call_errhandler(file, MPI_ERR_QUOTA, error))
    CHECK(heard_calls == 1 .and. heard_file == file .and. heard_code == MPI_ERR_QUOTA)
    call MPI_File_delete('missing', MPI_INFO_NULL, error)
    CHECK(heard_calls == 2 .and. heard_file == MPI_FILE_NULL .and. heard_code == error)
    CHECK(class_of(error) == MPI_ERR_NO_SUCH_FILE)

    OK(MPI_File_open(MPI_COMM_SELF, '/dev/full', MPI_MODE_WRONLY, MPI_INFO_NULL, full, error))
    OK(MPI_File_iwrite(full, mine, 4, MPI_INTEGER, request, error))
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    CHECK(heard_calls == 3 .and. heard_file == full .and. heard_code == error)
    CHECK(class_of(error) == MPI_ERR_NO_SPACE)
    OK(MPI_File_close(full, error))
  end subroutine
end program
