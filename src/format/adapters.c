/* Passes each call of an adapter on to the function of the same name in the library. Any thread.
 *
 * A call that is given an adapter's object needs no check, as making the object loaded the library.
 */
#include "format/adapters.h"

#include "base/memory.h"
#include "base/process.h"
#include "format/parquet.h"
#include "format/parquet_precision.h"
#include "format/table_writer.h"
#include "format/wire_languages.h"

#include <dlfcn.h>
#include <stdatomic.h>

#define LOADED(function) ((__typeof__(&(function)))find(#function))

static void *_Atomic library;

enum status adapters_load(struct error *err)
{
    if (library != NULL)
        return OK;
    OWNED(buf_free) struct buf path = {0};
    void *opened = dlopen(process_find_file(ADAPTERS_LIBRARY, &path), RTLD_NOW);
    if (opened == NULL)
        return error_set(err, ERR_IO, "cannot load a part of StreamLake: %s", dlerror());
    library = opened;
    return OK;
}

static void *find(const char *name)
{
    void *function = dlsym(library, name);
    ASSERT(function != NULL);
    return function;
}

enum status parquet_writer_open(const struct schema *schema, const struct columns *sample,
                                struct parquet_sink sink, struct parquet_writer **out,
                                struct error *err)
{
    TRY(adapters_load(err));
    return LOADED(parquet_writer_open)(schema, sample, sink, out, err);
}

enum status parquet_write(struct parquet_writer *writer, const struct columns *rows,
                          struct error *err)
{
    return LOADED(parquet_write)(writer, rows, err);
}

enum status parquet_writer_finish(struct parquet_writer *writer, const char *footer_key,
                                  struct view footer_value, struct arena *arena,
                                  struct column_stats_list *stats, struct error *err)
{
    return LOADED(parquet_writer_finish)(writer, footer_key, footer_value, arena, stats, err);
}

void parquet_writer_free(struct parquet_writer **writer)
{
    if (*writer != NULL)
        LOADED(parquet_writer_free)(writer);
}

enum status parquet_reader_open(struct parquet_source source, struct parquet_reader **out,
                                struct error *err)
{
    TRY(adapters_load(err));
    return LOADED(parquet_reader_open)(source, out, err);
}

struct view parquet_footer_value(const struct parquet_reader *reader, const char *key)
{
    return LOADED(parquet_footer_value)(reader, key);
}

enum status parquet_read(struct parquet_reader *reader, int64_t first_row, int64_t rows,
                         struct columns *out, struct error *err)
{
    return LOADED(parquet_read)(reader, first_row, rows, out, err);
}

enum status parquet_read_next(struct parquet_reader *reader, const bool *wanted,
                              struct columns *out, size_t *rows, struct error *err)
{
    return LOADED(parquet_read_next)(reader, wanted, out, rows, err);
}

int64_t parquet_reader_rows(const struct parquet_reader *reader)
{
    return LOADED(parquet_reader_rows)(reader);
}

enum status parquet_reader_schema(struct parquet_reader *reader, json_t **out, struct error *err)
{
    return LOADED(parquet_reader_schema)(reader, out, err);
}

enum status parquet_reader_stats(struct parquet_reader *reader, struct arena *arena, int64_t *rows,
                                 struct column_stats_list *out, struct error *err)
{
    return LOADED(parquet_reader_stats)(reader, arena, rows, out, err);
}

void parquet_reader_free(struct parquet_reader **reader)
{
    if (*reader != NULL)
        LOADED(parquet_reader_free)(reader);
}

enum status parquet_check_precision(struct view file, struct error *err)
{
    TRY(adapters_load(err));
    return LOADED(parquet_check_precision)(file, err);
}

enum status table_writer_new(const struct schema *schema, const struct ArrowSchema *batches,
                             struct table_writer_options options, struct table_writer **out,
                             struct error *err)
{
    TRY(adapters_load(err));
    return LOADED(table_writer_new)(schema, batches, options, out, err);
}

void table_writer_free(struct table_writer *writer)
{
    if (writer != NULL)
        LOADED(table_writer_free)(writer);
}

enum status table_writer_load(struct table_writer *writer, const struct ArrowArray *batch,
                              struct error *err)
{
    return LOADED(table_writer_load)(writer, batch, err);
}

enum status table_writer_start(struct table_writer *writer, int descriptor, struct error *err)
{
    return LOADED(table_writer_start)(writer, descriptor, err);
}

enum status table_writer_append(struct table_writer *writer, int64_t first, int64_t count,
                                int64_t *file_bytes, struct error *err)
{
    return LOADED(table_writer_append)(writer, first, count, file_bytes, err);
}

enum status table_writer_finish(struct table_writer *writer, struct error *err)
{
    return LOADED(table_writer_finish)(writer, err);
}

enum status proto_schema_compile(const struct wire_sources *sources, bool normalize,
                                 struct wire_schema *out, struct error *err)
{
    TRY(adapters_load(err));
    return LOADED(proto_schema_compile)(sources, normalize, out, err);
}
