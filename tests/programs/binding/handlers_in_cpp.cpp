// Prints what becomes of errors whose handlers change the code or come from the C++ binding.
#pragma GCC diagnostic ignored "-Wcast-function-type"
#include <mpi.h>

#include <cstdio>

static int calls;
static MPI_File expected;

static void change_code(MPI_File *, int *code, ...) {
    calls++;
    *code = MPI_ERR_QUOTA;
}

static void check_file(MPI::File &file, int *, ...) { calls += MPI_File(file) == expected ? 1 : 100; }

template <class Call> static void report(const char *what, Call call) {
    int error_class = MPI_SUCCESS;
    const char *end = "returned";
    calls = 0;
    try {
        MPI_Error_class(call(), &error_class);
    } catch (MPI::Exception &exception) {
        end = "threw";
        error_class = exception.Get_error_class();
    }
    std::printf("%s: %d calls, %s class %d\n", what, calls, end, error_class);
}

int main(int argc, char **argv) {
    MPI_Errhandler handler;
    MPI::Init(argc, argv);
    MPI_File_create_errhandler(change_code, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    report("open", [] { return MPI_File_open(MPI_COMM_SELF, "missing", MPI_MODE_RDONLY, MPI_INFO_NULL, &expected); });
    MPI::File file = MPI::File::Open(MPI::COMM_SELF, "data", MPI::MODE_CREATE | MPI::MODE_RDWR, MPI::INFO_NULL);
    expected = file;
    auto seek_in_c = [&] { return MPI_File_seek(file, 0, 12345); };
    auto seek_in_cpp = [&] { return file.Seek(0, 12345), MPI_SUCCESS; };
    report("changed", seek_in_c);
    report("called", [&] { return MPI_File_call_errhandler(file, MPI_ERR_IO); });
    file.Set_errhandler(MPI::File::Create_errhandler(check_file));
    report("the binding's, from C", seek_in_c);
    report("the binding's", seek_in_cpp);
    file.Set_errhandler(MPI::ERRORS_THROW_EXCEPTIONS);
    std::printf("kept: %d\n", file.Get_errhandler() == MPI::ERRORS_THROW_EXCEPTIONS);
    report("throwing, from C", seek_in_c);
    report("throwing", seek_in_cpp);
    file.Close();
    MPI::Finalize();
}
