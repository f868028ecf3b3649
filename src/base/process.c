#include "base/process.h"

#include "base/memory.h"
#include "base/version.h"

#include <dirent.h>
#include <libgen.h>
#include <malloc.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static void measure_status(struct scrape *scrape)
{
    FILE *file = fopen("/proc/self/status", "re");
    if (file == NULL)
        return;
    for (char line[256]; fgets(line, sizeof line, file) != NULL;) {
        struct view value = view_text(line);
        struct view name = view_split(&value, ':');
        double number = value.data ? strtod((const char *)value.data, NULL) : 0;
        if (view_is(name, "VmRSS"))
            scrape_put(scrape, METRIC_RESIDENT, NO_LABELS, number * KIB);
        if (view_is(name, "Threads"))
            scrape_put(scrape, METRIC_THREADS, NO_LABELS, number);
    }
    fclose(file);
}

static void measure_files(struct scrape *scrape)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    scrape_put(scrape, METRIC_OPEN_FILES_MAX, NO_LABELS, (double)limit.rlim_cur);
    DIR *folder = opendir("/proc/self/fd");
    if (folder == NULL)
        return;
    int count = -1; /* for the folder itself */
    for (struct dirent *entry; (entry = readdir(folder)) != NULL;)
        count += entry->d_name[0] != '.';
    closedir(folder);
    scrape_put(scrape, METRIC_OPEN_FILES, NO_LABELS, count);
}

void process_measure(struct scrape *scrape)
{
    struct timespec cpu;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    struct mallinfo2 heap = mallinfo2();
    scrape_put(scrape, METRIC_BUILD, LABELS(STREAMLAKE_VERSION), 1);
    scrape_put(scrape, METRIC_CPU, NO_LABELS, (double)cpu.tv_sec + (double)cpu.tv_nsec / 1e9);
    scrape_put(scrape, METRIC_HEAP, NO_LABELS, (double)(heap.uordblks + heap.hblkhd));
    measure_status(scrape);
    measure_files(scrape);
}

const char *process_find_file(const char *built_with, struct buf *path)
{
    OWNED(mem_release) char *program = realpath("/proc/self/exe", NULL);
    if (program == NULL)
        return built_with;
    buf_printf(path, "%s%s", dirname(program), strrchr(built_with, '/'));
    return access(buf_text(path), F_OK) == 0 ? buf_text(path) : built_with;
}
