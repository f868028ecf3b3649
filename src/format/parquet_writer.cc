#include "format/parquet_adapter.hh"

#include <arrow/io/interfaces.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <string_view>
#include <unordered_set>

using parquet::schema::GroupNode;
using parquet::schema::NodePtr;

namespace
{

constexpr int zstd_level = 1;
constexpr int64_t row_group_bytes = 64 * MIB;
// A dictionary is decoded again for every range of rows that is read, so it is kept small.
constexpr int64_t dictionary_max_bytes = 512 * KIB;
constexpr size_t dictionary_sample_values = 4096;

class sink_stream : public arrow::io::OutputStream
{
  public:
    sink_stream(parquet_sink sink, io_failure *failure) : sink(sink), failure(failure)
    {
    }
    arrow::Status Write(const void *data, int64_t size) override
    {
        position += size;
        if (ended)
            return arrow::Status::OK();
        return failure->check(sink.write(sink.context, view_of(data, size), &failure->err));
    }
    arrow::Result<int64_t> Tell() const override
    {
        return position;
    }
    arrow::Status Close() override
    {
        ended = true;
        return arrow::Status::OK();
    }
    bool closed() const override
    {
        return ended;
    }

  private:
    parquet_sink sink;
    io_failure *failure;
    int64_t position = 0;
    bool ended = false;
};

std::string_view text_of(view bytes)
{
    return {reinterpret_cast<const char *>(bytes.data), bytes.size};
}

bool repeats_enough(const column *column)
{
    size_t count = MIN(column->values.count, dictionary_sample_values);
    std::unordered_set<std::string_view> distinct;
    for (size_t i = 0; i < count; i++) {
        view value = column->holds_bytes ? column_bytes(column, i)
                                         : view_of(&column->values.items[i], sizeof(int64_t));
        distinct.insert(text_of(value));
    }
    return distinct.size() * 2 <= count;
}

// Only plain and dictionary pages: older releases of Iceberg's vectorised reader refuse the rest.
std::shared_ptr<parquet::WriterProperties>
choose_properties(const NodePtr &root, const columns *sample, int64_t page_rows)
{
    parquet::SchemaDescriptor descriptor;
    descriptor.Init(root);
    parquet::WriterProperties::Builder builder;
    builder.memory_pool(memory_pool())
        ->compression(parquet::Compression::ZSTD)
        ->compression_level(zstd_level)
        ->write_batch_size(page_rows)
        ->dictionary_pagesize_limit(dictionary_max_bytes)
        ->max_rows_per_page(page_rows)
        ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
        ->enable_write_page_index();
    for (int i = 0; i < descriptor.num_columns(); i++) {
        if (!repeats_enough(&sample->items[i]))
            builder.disable_dictionary(descriptor.Column(i)->path());
        if (descriptor.Column(i)->physical_type() == parquet::Type::BYTE_ARRAY)
            builder.disable_statistics(descriptor.Column(i)->path());
    }
    return builder.build();
}

template <typename Writer>
void write_batch(parquet::ColumnWriter *writer, const column *column,
                 const typename Writer::T *values)
{
    std::span<const int16_t> stored(column->definitions.items, column->definitions.count);
    size_t implied = column->values.count - std::ranges::count(stored, column->max_definition);
    std::vector<int16_t> definitions(stored.size() + implied, column->max_definition);
    std::ranges::copy(stored, definitions.begin());
    typename Writer::T none{};
    static_cast<Writer *>(writer)->WriteBatch(static_cast<int64_t>(definitions.size()),
                                              definitions.data(), column->repetitions.items,
                                              values ? values : &none);
}

template <typename Writer, typename Convert>
void write_values(parquet::ColumnWriter *writer, const column *column, Convert convert)
{
    auto values = std::make_unique_for_overwrite<typename Writer::T[]>(column->values.count);
    for (size_t i = 0; i < column->values.count; i++)
        values[i] = convert(i);
    write_batch<Writer>(writer, column, values.get());
}

void write_column(parquet::ColumnWriter *writer, const column *column)
{
    const int64_t *numbers = column->values.items;
    switch (writer->type()) {
    case parquet::Type::BOOLEAN:
        return write_values<parquet::BoolWriter>(writer, column,
                                                 [&](size_t i) { return numbers[i] != 0; });
    case parquet::Type::INT32:
        return write_values<parquet::Int32Writer>(
            writer, column, [&](size_t i) { return static_cast<int32_t>(numbers[i]); });
    case parquet::Type::INT64:
        return write_batch<parquet::Int64Writer>(writer, column, numbers);
    case parquet::Type::FLOAT:
        return write_values<parquet::FloatWriter>(writer, column, [&](size_t i) {
            return static_cast<float>(std::bit_cast<double>(numbers[i]));
        });
    case parquet::Type::FIXED_LEN_BYTE_ARRAY: // a decimal may need only the last of its bytes
        return write_values<parquet::FixedLenByteArrayWriter>(writer, column, [&](size_t i) {
            return parquet::FixedLenByteArray(column->bytes.data + numbers[i] -
                                              writer->descr()->type_length());
        });
    case parquet::Type::DOUBLE:
        return write_values<parquet::DoubleWriter>(
            writer, column, [&](size_t i) { return std::bit_cast<double>(numbers[i]); });
    default:
        return write_values<parquet::ByteArrayWriter>(writer, column, [&](size_t i) {
            view bytes = column_bytes(column, i);
            return parquet::ByteArray(static_cast<uint32_t>(bytes.size), bytes.data);
        });
    }
}

view keep(arena *arena, const std::string &bytes)
{
    return arena_copy(arena, view_of(bytes.data(), bytes.size()));
}

// What the footer does not say about a column. libparquet takes several times as long to find the
// bounds of strings, with two calls to memcmp for each value.
struct own_stats {
    int64_t values = 0;
    int64_t nans = 0;
    std::string lower;
    std::string upper;

    void add(parquet::Type::type type, const column *column)
    {
        if (type == parquet::Type::FLOAT || type == parquet::Type::DOUBLE)
            for (size_t i = 0; i < column->values.count; i++)
                nans += std::isnan(std::bit_cast<double>(column->values.items[i]));
        if (type != parquet::Type::BYTE_ARRAY || column->values.count == 0)
            return;
        view least;
        view greatest;
        column_find_bounds(column, &least, &greatest);
        if (values == 0 || text_of(least) < lower)
            lower = text_of(least);
        if (values == 0 || text_of(greatest) > upper)
            upper = text_of(greatest);
        values += static_cast<int64_t>(column->values.count);
    }

    void complete(parquet::Type::type type, arena *arena, column_stats *stats) const
    {
        if (type == parquet::Type::FLOAT || type == parquet::Type::DOUBLE)
            stats->nans = nans;
        if (type == parquet::Type::BYTE_ARRAY)
            stats->nulls = stats->values - values;
        if (values > 0) {
            stats->lower = keep(arena, lower);
            stats->upper = keep(arena, upper);
        }
    }
};

} // namespace

struct parquet_writer {
    io_failure failure;
    std::shared_ptr<sink_stream> stream;
    std::unique_ptr<parquet::ParquetFileWriter> file;
    parquet::RowGroupWriter *group = nullptr;
    std::vector<own_stats> stats;
};

enum status parquet_writer_open(const struct schema *schema, const struct columns *sample,
                                struct parquet_sink sink, struct parquet_writer **out,
                                struct error *err)
{
    parquet_writer *writer = *out = new (mem_zeroed(sizeof(parquet_writer))) parquet_writer;
    return writer->failure.guard(ERR_IO, err, [&] {
        NodePtr root = parquet_node_of(schema->root);
        writer->stream = std::make_shared<sink_stream>(sink, &writer->failure);
        auto page_rows =
            static_cast<int64_t>(sink.page_rows ? sink.page_rows : size_t{PARQUET_PAGE_ROWS});
        writer->file = parquet::ParquetFileWriter::Open(writer->stream,
                                                        std::static_pointer_cast<GroupNode>(root),
                                                        choose_properties(root, sample, page_rows));
        writer->stats.resize(sample->count);
        writer->group = writer->file->AppendBufferedRowGroup();
    });
}

enum status parquet_write(struct parquet_writer *writer, const struct columns *rows,
                          struct error *err)
{
    return writer->failure.guard(ERR_IO, err, [&] {
        if (writer->group->total_compressed_bytes() +
                writer->group->total_compressed_bytes_written() >=
            row_group_bytes)
            writer->group = writer->file->AppendBufferedRowGroup();
        for (size_t i = 0; i < rows->count; i++) {
            parquet::ColumnWriter *column = writer->group->column(static_cast<int>(i));
            writer->stats[i].add(column->type(), &rows->items[i]);
            write_column(column, &rows->items[i]);
        }
    });
}

enum status parquet_writer_finish(struct parquet_writer *writer, const char *footer_key,
                                  struct view footer_value, struct arena *arena,
                                  struct column_stats_list *stats, struct error *err)
{
    return writer->failure.guard(ERR_IO, err, [&] {
        if (footer_key != nullptr)
            writer->file->AddKeyValueMetadata(
                arrow::key_value_metadata({footer_key}, {std::string(text_of(footer_value))}));
        writer->file->Close();
        auto metadata = writer->file->metadata();
        stats->count = writer->stats.size();
        stats->items =
            static_cast<column_stats *>(arena_alloc(arena, stats->count * sizeof *stats->items));
        for (int i = 0; i < metadata->num_columns(); i++) {
            stats->items[i] = parquet_footer_stats(*metadata, i, arena);
            writer->stats[i].complete(metadata->schema()->Column(i)->physical_type(), arena,
                                      &stats->items[i]);
        }
    });
}

void parquet_writer_free(struct parquet_writer **writer)
{
    if (*writer == nullptr)
        return;
    // An unfinished file flushes itself as it is destroyed, which must not reach the sink.
    if ((*writer)->stream)
        (void)(*writer)->stream->Close();
    (*writer)->~parquet_writer();
    free(*writer);
    *writer = nullptr;
}
