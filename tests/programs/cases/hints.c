/* Hints. */
#include "support/cases.h"

/* Expectation: a senseless hint value is ignored, and never costs data. */
CASE(hints_senseless) {
    const char *hints[][2] = {{"cb_nodes", "999"},       {"cb_nodes", "0"},         {"cb_nodes", "-1"},
                              {"cb_buffer_size", "16M"}, {"cb_buffer_size", "abc"}, {"cb_buffer_size", "0"},
                              {"cb_buffer_size", "-1"}};
    for (int i = 0; i < LENGTH(hints); i++) {
        put_ints(blank(64 * ranks), 64 * ranks);
        MPI_File file = open_hinted(MPI_MODE_RDWR, hints[i][0], hints[i][1]);
        view_dealt(file, 2);
        OK(MPI_File_write_all(file, dealt(64, 2), 64, MPI_INT, MPI_STATUS_IGNORE));
        close_file(&file);
        expect(file_holds(series(64 * ranks, 0, 1), 64 * ranks), "%s=%s lost data", hints[i][0], hints[i][1]);
    }
}

static void set_hint(MPI_File file, const char *key, const char *value) {
    MPI_Info info = hint(key, value);
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

/* MPI_File_get_info tells what is in effect, not what was asked for. */
CASE(hints_in_effect) {
    char all_ranks[16];
    snprintf(all_ranks, sizeof all_ranks, "%d", ranks);
    MPI_File file = open_hinted(NEW_FILE, "cb_nodes", "999");
    expect_hint(file, "cb_nodes", all_ranks);
    expect_hint(file, "adio_driver", "ufs");
    expect_hint(file, "filename", path);
    set_hint(file, "cb_nodes", "1");
    expect_hint(file, "cb_nodes", all_ranks);
    set_hint(file, "no_such_hint", "1");
    expect_hint(file, "no_such_hint", "");
    close_file(&file);
    const char *in_vain[][2] = {{"striping_factor", "4"}, {"start_iodevice", "1"}, {"cb_config_list", "elsewhere:2"},
        {"overstriping_factor", "8"}, {"striping_unit", "15485863"}};
    for (int i = 0; i < LENGTH(in_vain); i++) {
        use_name(in_vain[i][0]);
        file = open_hinted(NEW_FILE, in_vain[i][0], in_vain[i][1]);
        expect_hint(file, in_vain[i][0], "");
        close_file(&file);
    }
    use_name("unit");
    file = open_hinted(NEW_FILE, "striping_unit", "3M");
    expect_hint(file, "striping_unit", "3145728");
    close_file(&file);
    use_name("lock_ahead");
    file = open_hinted(NEW_FILE, "romio_lustre_cb_lock_ahead_write", "1");
    expect_hint(file, "romio_lustre_cb_lock_ahead_write", "false");
    close_file(&file);
}

CASE(hint_one_aggregator_a_node) {
    MPI_Comm node;
    int node_rank, nodes;
    char count[16];
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_rank(node, &node_rank);
    MPI_Comm_free(&node);
    MPI_Allreduce(&(int){node_rank == 0}, &nodes, 1, MPI_INT, MPI_SUM, WORLD);
    snprintf(count, sizeof count, "%d", nodes);
    MPI_File file = open_hinted(NEW_FILE, "cb_config_list", "*:1");
    expect_hint(file, "cb_nodes", count);
    close_file(&file);
}

/* Hints change with MPI_File_set_info and with a view; a senseless value leaves the last one. */
CASE(hints_change) {
    MPI_Info info = hint("romio_cb_read", "disable");
    MPI_File file = open_hinted(NEW_FILE, "cb_buffer_size", "1M");
    expect_hint(file, "cb_buffer_size", "1048576");
    set_hint(file, "cb_buffer_size", "65536");
    set_hint(file, "cb_buffer_size", "plenty");
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", info));
    expect_hint(file, "cb_buffer_size", "65536");
    expect_hint(file, "romio_cb_read", "disable");
    close_file(&file);
    MPI_Info_free(&info);
}

/* Expectation: ranks that give different hints still work together. */
CASE(hints_differ_between_ranks) {
    MPI_File file = open_hinted(NEW_FILE, "cb_buffer_size", rank == 0 ? "512" : "65536");
    set_hint(file, "romio_cb_write", rank == 0 ? "enable" : "disable");
    view_dealt(file, 2);
    OK(MPI_File_write_all(file, dealt(1024, 2), 1024, MPI_INT, MPI_STATUS_IGNORE));
    close_file(&file);
    expect_file(series(1024 * ranks, 0, 1), 1024 * ranks);
}

/* Each of ROMIO's hints is taken, and strided calls of both kinds stay right under it. */
CASE(hints_keep_data_right) {
    enum { COUNT = 2000 };
    const char *hints[][2] = {
        {"romio_ds_write", "enable"},  {"romio_ds_write", "disable"},     {"romio_ds_read", "enable"},
        {"romio_ds_read", "disable"},  {"ind_rd_buffer_size", "300"},     {"ind_wr_buffer_size", "1"},
        {"romio_no_indep_rw", "true"}, {"collective_buffering", "false"}, {"cb_nodes", "1"}};
    for (int i = 0; i < LENGTH(hints); i++) {
        int *mine = dealt(2 * COUNT, 5), *got = blank(2 * COUNT);
        doing("%s=%s", hints[i][0], hints[i][1]);
        put_ints(blank(2 * COUNT * ranks), 2 * COUNT * ranks);
        MPI_File file = open_hinted(MPI_MODE_RDWR, hints[i][0], hints[i][1]);
        /* Sieved writes are in effect only where locks span the nodes. */
        if (strcmp(hints[i][0], "romio_ds_write")) expect_hint(file, hints[i][0], hints[i][1]);
        view_dealt(file, 5);
        OK(MPI_File_write_all(file, mine, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_write(file, mine + COUNT, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at(file, 0, got, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        OK(MPI_File_read_at_all(file, COUNT, got + COUNT, COUNT, MPI_INT, MPI_STATUS_IGNORE));
        expect_ints("buffer", got, mine, 2 * COUNT);
        close_file(&file);
        expect_file(series(2 * COUNT * ranks, 0, 1), 2 * COUNT * ranks);
    }
}

CASE(hint_file_perm) {
    struct stat st;
    mode_t old_mask = umask(022);
    MPI_File file = open_hinted(NEW_FILE, "file_perm", "0660");
    close_file(&file);
    umask(old_mask);
    SAME(stat(path, &st) == 0 ? st.st_mode & 0777 : 0, 0640);
}

/* As HDF5 does, passes a hint at the open and again with every view. The caller counts the warnings. */
CASE(hint_senseless_again_and_again) {
    MPI_Info info = hint("cb_buffer_size", "ample");
    MPI_File file = open_with(WORLD, NEW_FILE, info);
    for (int i = 0; i < 3; i++) OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", info));
    close_file(&file);
    MPI_Info_free(&info);
}

CASE(no_indep_rw_overrules_a_ban_on_two_phase) {
    MPI_Info info = hint("romio_cb_write", "disable");
    MPI_Info_set(info, "romio_no_indep_rw", "true");
    MPI_Info_set(info, "cb_nodes", "1");
    MPI_Info_set(info, "adio_cache", "disable");
    MPI_File file = open_with(WORLD, NEW_FILE, info);
    expect_hint(file, "romio_cb_write", "enable");
    long before = write_calls();
    OK(MPI_File_write_at_all(file, 4 * rank, &rank, 1, MPI_INT, MPI_STATUS_IGNORE));
    if (rank > 0) SAME(write_calls() - before, 0);
    close_file(&file);
    expect_file(series(ranks, 0, 1), ranks);
    MPI_Info_free(&info);
}

/* As HDF5 does. What adio chose for the first file is chosen anew; what the program asked for, then or since, holds. */
CASE(info_passed_on) {
    char prefixed[PATH_MAX + 4], elsewhere[PATH_MAX], *tmpdir = strdup(getenv("TMPDIR"));
    MPI_File first, second;
    MPI_Info asked = hint("adio_cache", "enable"), info;
    snprintf(prefixed, sizeof prefixed, "aio:%s", path);
    OK(MPI_File_open(WORLD, prefixed, NEW_FILE, asked, &first));
    OK(MPI_File_get_info(first, &info));
    close_file(&first);

    use_name("second");
    snprintf(elsewhere, sizeof elsewhere, "%s/elsewhere", tmpdir);
    mkdir(elsewhere, 0700);
    setenv("TMPDIR", elsewhere, 1);
    second = open_with(WORLD, NEW_FILE, info);
    setenv("TMPDIR", tmpdir, 1);
    expect_hint(second, "adio_driver", "ufs");
    expect_hint(second, "adio_cache", "enable");
    const char *cache_path = hint_in_effect(second, "adio_cache_path");
    expect(!strncmp(cache_path, elsewhere, strlen(elsewhere)), "the cache lies in %s", cache_path);
    close_file(&second);

    MPI_Info_set(info, "adio_driver", "nfs");
    MPI_Info_delete(info, "adio_cache");
    second = open_with(WORLD, NEW_FILE, info);
    expect_hint(second, "adio_driver", "nfs");
    close_file(&second);
    MPI_Info_free(&info);
    MPI_Info_free(&asked);
}
