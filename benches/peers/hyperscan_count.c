/* Counts the lines of a file that contain a fixed string, with Hyperscan on all cores.
 *
 * Usage: hyperscan_count PATTERN_FILE TEXT_FILE
 *
 * Each thread reads segments of whole lines into a reused buffer, as rollsync does, and scans them
 * in block mode. */

#define _GNU_SOURCE
#include <fcntl.h>
#include <hs/hs.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SEGMENT_LEN = 256 << 10, READ_AHEAD_LEN = 4 << 10 };

static hs_database_t *database;
static int text_fd;
static off_t text_len;
static _Atomic off_t next_offset;
static _Atomic size_t total_line_count;

struct scan {
    const char *text;
    size_t len;
    /* The end of the last line that was counted. */
    size_t counted_end;
    size_t line_count;
};

static void require(int condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "hyperscan_count: %s\n", message);
        exit(2);
    }
}

static int on_match(unsigned id, unsigned long long start, unsigned long long end, unsigned flags,
                    void *context) {
    struct scan *scan = context;
    if (end > scan->counted_end) {
        const char *line_feed = memchr(scan->text + end, '\n', scan->len - end);
        scan->counted_end = line_feed ? (size_t)(line_feed - scan->text) : scan->len;
        scan->line_count++;
    }
    return 0;
}

/* Scans the lines whose preceding line feed lies in a segment, until no segment is left. */
static void *scan_segments(void *unused) {
    hs_scratch_t *scratch = NULL;
    require(hs_alloc_scratch(database, &scratch) == HS_SUCCESS, "cannot allocate scratch space");
    size_t capacity = SEGMENT_LEN + READ_AHEAD_LEN;
    char *buffer = aligned_alloc(64, capacity);
    off_t offset;
    while ((offset = atomic_fetch_add(&next_offset, SEGMENT_LEN)) < text_len) {
        size_t len = 0;
        const char *end = NULL;
        for (size_t read_end = SEGMENT_LEN + READ_AHEAD_LEN; !end; read_end *= 2) {
            if (read_end > capacity)
                buffer = realloc(buffer, capacity = read_end);
            require(buffer != NULL, "cannot allocate the read buffer");
            ssize_t read_len = pread(text_fd, buffer + len, read_end - len, offset + len);
            require(read_len >= 0, "cannot read TEXT_FILE");
            len += read_len;
            if (len > SEGMENT_LEN)
                end = memchr(buffer + SEGMENT_LEN, '\n', len - SEGMENT_LEN);
            if (!end && len < read_end)
                end = buffer + len;
        }
        const char *start = offset == 0 ? buffer : memchr(buffer, '\n', end - buffer);
        if (!start)
            continue;
        struct scan scan = {.text = start, .len = end - start};
        hs_error_t status = hs_scan(database, start, scan.len, 0, scratch, on_match, &scan);
        require(status == HS_SUCCESS, "hs_scan failed");
        total_line_count += scan.line_count;
    }
    return NULL;
}

static void compile_patterns(const char *path) {
    FILE *file = fopen(path, "r");
    require(file != NULL, "cannot open PATTERN_FILE");
    unsigned count = 0;
    const char **patterns = NULL;
    size_t *lens = NULL;
    unsigned *flags = NULL, *ids = NULL;
    char *line = NULL;
    size_t line_capacity = 0;
    for (ssize_t len; (len = getline(&line, &line_capacity, file)) > 0; line = NULL, count++) {
        patterns = reallocarray(patterns, count + 1, sizeof *patterns);
        lens = reallocarray(lens, count + 1, sizeof *lens);
        flags = reallocarray(flags, count + 1, sizeof *flags);
        ids = reallocarray(ids, count + 1, sizeof *ids);
        require(patterns && lens && flags && ids, "cannot allocate the pattern list");
        patterns[count] = line;
        lens[count] = len - (line[len - 1] == '\n');
        flags[count] = 0;
        ids[count] = count;
    }
    hs_compile_error_t *error;
    if (hs_compile_lit_multi(patterns, flags, ids, lens, count, HS_MODE_BLOCK, NULL, &database,
                             &error) != HS_SUCCESS)
        require(0, error->message);
}

int main(int argc, char **argv) {
    require(argc == 3, "usage: hyperscan_count PATTERN_FILE TEXT_FILE");
    compile_patterns(argv[1]);
    text_fd = open(argv[2], O_RDONLY);
    require(text_fd >= 0, "cannot open TEXT_FILE");
    text_len = lseek(text_fd, 0, SEEK_END);

    cpu_set_t cores;
    require(sched_getaffinity(0, sizeof cores, &cores) == 0, "cannot count the cores");
    int helper_count = CPU_COUNT(&cores) - 1;
    pthread_t helpers[CPU_SETSIZE];
    for (int index = 0; index < helper_count; index++)
        require(pthread_create(&helpers[index], NULL, scan_segments, NULL) == 0,
                "cannot start a thread");
    scan_segments(NULL);
    for (int index = 0; index < helper_count; index++)
        pthread_join(helpers[index], NULL);
    printf("%zu\n", (size_t)total_line_count);
    return 0;
}
