#include "format/parquet_adapter.hh"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/page_index.h>

#include <algorithm>
#include <array>

namespace
{

constexpr int64_t step_values = 1024;
constexpr int64_t stream_buffer_bytes = 64 * KIB;
// A dictionary can make rows far larger than their pages, so steps grow only while rows are small.
constexpr int64_t first_step_rows = 16;
constexpr int64_t step_max_rows = 4096;
constexpr size_t step_target_bytes = 4 * MIB;

class source_file : public arrow::io::RandomAccessFile
{
  public:
    source_file(parquet_source source, io_failure *failure) : source(source), failure(failure)
    {
    }
    arrow::Result<int64_t> Read(int64_t size, void *to) override
    {
        ARROW_RETURN_NOT_OK(failure->check(source.read(source.context, position, size,
                                                       static_cast<uint8_t *>(to), &failure->err)));
        position += size;
        return size;
    }
    arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override
    {
        if (size < 0 || static_cast<uint64_t>(size) > source.size)
            return arrow::Status::Invalid("a size is larger than the file");
        ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                              arrow::AllocateBuffer(size, memory_pool()));
        ARROW_RETURN_NOT_OK(Read(size, buffer->mutable_data()));
        return buffer;
    }
    arrow::Status Seek(int64_t to) override
    {
        position = to;
        return arrow::Status::OK();
    }
    arrow::Result<int64_t> Tell() const override
    {
        return position;
    }
    arrow::Result<int64_t> GetSize() override
    {
        return static_cast<int64_t>(source.size);
    }
    arrow::Status Close() override
    {
        return arrow::Status::OK();
    }
    bool closed() const override
    {
        return false;
    }

  private:
    parquet_source source;
    io_failure *failure;
    int64_t position = 0;
};

struct column_chunk {
    int64_t dictionary_offset; // where the first data page starts, if there is no dictionary
    parquet::Compression::type codec;
    std::vector<parquet::PageLocation> pages;
};

// Takes whole rows off a column.
struct decoder {
    virtual ~decoder() = default;
    virtual void take(int64_t skipped_rows, int64_t rows, column *out) = 0;
};

template <typename Reader> class typed_decoder : public decoder
{
  public:
    explicit typed_decoder(std::shared_ptr<parquet::ColumnReader> reader)
        : source(std::move(reader)), form(*source->descr()->schema_node())
    {
    }

    void take(int64_t skipped_rows, int64_t rows, column *out) override
    {
        out->holds_bytes = field_holds_bytes(&form.leaf);
        int64_t row = -skipped_rows - 1;
        while ((out->max_repetition > 0 || row + 1 < rows) && (level < levels || refill())) {
            vec_reserve(&out->values, static_cast<size_t>(value_count));
            if (out->max_repetition == 0 && value_count == levels && row >= -1) {
                int64_t count = MIN(levels - level, rows - row - 1);
                for (int64_t i = level; i < level + count; i++)
                    form.put(out, values[i]);
                value = level += count;
                row += count;
            } else if (!take_levels(&row, rows, out)) {
                break;
            }
        }
        if (row + 1 < rows)
            throw parquet::ParquetException("a column ends early");
    }

  private:
    bool refill()
    {
        level = value = levels = 0;
        if (source->HasNext())
            levels = static_cast<Reader *>(source.get())
                         ->ReadBatch(step_values, definitions.data(), repetitions.data(),
                                     values.data(), &value_count);
        return levels > 0;
    }

    // Returns false once it meets the first row that is not wanted.
    bool take_levels(int64_t *last_row, int64_t rows, column *out)
    {
        int64_t row = *last_row;
        for (; level < levels && (repetitions[level] != 0 || row + 1 < rows); level++) {
            row += repetitions[level] == 0;
            bool present = definitions[level] == out->max_definition;
            value += present;
            if (definitions[level] < 0 || definitions[level] > out->max_definition ||
                value > value_count)
                throw parquet::ParquetException("a column's levels do not fit its schema");
            if (row < 0)
                continue;
            if (out->max_repetition > 0)
                column_put_level(out, repetitions[level], definitions[level]);
            else if (!present)
                column_put_null(out, row, definitions[level]);
            if (present)
                form.put(out, values[value - 1]);
        }
        *last_row = row;
        return level == levels;
    }

    std::shared_ptr<parquet::ColumnReader> source;
    value_form form;
    std::array<int16_t, step_values> definitions{};
    std::array<int16_t, step_values> repetitions{};
    std::array<typename Reader::T, step_values> values{};
    int64_t levels = 0;
    int64_t value_count = 0;
    int64_t level = 0;
    int64_t value = 0;
};

std::unique_ptr<decoder> decoder_of(const std::shared_ptr<parquet::ColumnReader> &reader)
{
    switch (reader->type()) {
    case parquet::Type::BOOLEAN:
        return std::make_unique<typed_decoder<parquet::BoolReader>>(reader);
    case parquet::Type::INT32:
        return std::make_unique<typed_decoder<parquet::Int32Reader>>(reader);
    case parquet::Type::INT64:
        return std::make_unique<typed_decoder<parquet::Int64Reader>>(reader);
    case parquet::Type::INT96:
        return std::make_unique<typed_decoder<parquet::Int96Reader>>(reader);
    case parquet::Type::FLOAT:
        return std::make_unique<typed_decoder<parquet::FloatReader>>(reader);
    case parquet::Type::DOUBLE:
        return std::make_unique<typed_decoder<parquet::DoubleReader>>(reader);
    case parquet::Type::BYTE_ARRAY:
        return std::make_unique<typed_decoder<parquet::ByteArrayReader>>(reader);
    default:
        return std::make_unique<typed_decoder<parquet::FixedLenByteArrayReader>>(reader);
    }
}

void prepare_columns(const parquet::SchemaDescriptor &schema, columns *out)
{
    for (auto i = static_cast<int>(out->count); i < schema.num_columns(); i++) {
        const parquet::ColumnDescriptor *leaf = schema.Column(i);
        vec_push(out, column{leaf->schema_node()->field_id(), false, leaf->max_definition_level(),
                             leaf->max_repetition_level()});
    }
    columns_clear(out);
}

} // namespace

struct parquet_reader {
    io_failure failure;
    parquet_source source{};
    std::unique_ptr<parquet::ParquetFileReader> file;
    std::shared_ptr<const arrow::KeyValueMetadata> footer;
    int loaded_group = -1;
    std::vector<column_chunk> chunks;
    std::vector<uint8_t> pages;

    // Where reading from the start has come to.
    int next_group = 0;
    int64_t rows_left_in_group = 0;
    int64_t step_rows = first_step_rows;
    std::vector<std::unique_ptr<decoder>> decoders;

    bool enter_next_group(const bool *wanted)
    {
        decoders.clear();
        if (next_group == file->metadata()->num_row_groups())
            return false;
        auto group = file->RowGroup(next_group++);
        rows_left_in_group = group->metadata()->num_rows();
        for (int i = 0; rows_left_in_group > 0 && i < file->metadata()->num_columns(); i++)
            decoders.push_back(!wanted || wanted[i] ? decoder_of(group->Column(i)) : nullptr);
        return true;
    }

    int64_t read_next(const bool *wanted, columns *out)
    {
        while (rows_left_in_group <= 0)
            if (!enter_next_group(wanted))
                return 0;
        int64_t rows = MIN(step_rows, rows_left_in_group);
        for (size_t i = 0; i < decoders.size(); i++)
            if (decoders[i])
                decoders[i]->take(0, rows, &out->items[i]);
        rows_left_in_group -= rows;
        auto fitting = static_cast<int64_t>(step_target_bytes / (columns_bytes(out) / rows + 1));
        step_rows = std::clamp<int64_t>(fitting, 1, MIN(4 * step_rows, step_max_rows));
        return rows;
    }

    void load_group(int group)
    {
        auto metadata = file->metadata()->RowGroup(group);
        auto index = file->GetPageIndexReader()->RowGroup(group);
        loaded_group = -1;
        chunks.clear();
        for (int i = 0; i < metadata->num_columns(); i++) {
            auto offsets = index ? index->GetOffsetIndex(i) : nullptr;
            if (!offsets || offsets->page_locations().empty())
                throw parquet::ParquetException("the file has no offset index");
            auto chunk = metadata->ColumnChunk(i);
            chunks.push_back({chunk->has_dictionary_page() ? chunk->dictionary_page_offset()
                                                           : offsets->page_locations()[0].offset,
                              chunk->compression(), offsets->page_locations()});
        }
        loaded_group = group;
    }

    void append_pages(int64_t from, int64_t to)
    {
        size_t start = pages.size();
        pages.resize(start + (to - from));
        PARQUET_THROW_NOT_OK(failure.check(
            source.read(source.context, from, to - from, pages.data() + start, &failure.err)));
    }

    // Feeds libparquet the dictionary and just the pages that hold the rows.
    void read_column(int index, int64_t first_row, int64_t rows, column *out)
    {
        const column_chunk &chunk = chunks[index];
        const parquet::PageLocation *first = chunk.pages.data();
        const parquet::PageLocation *last = first;
        for (const parquet::PageLocation &page : chunk.pages) {
            first = page.first_row_index <= first_row ? &page : first;
            last = page.first_row_index < first_row + rows ? &page : last;
        }
        pages.clear();
        append_pages(chunk.dictionary_offset, chunk.pages[0].offset);
        append_pages(first->offset, last->offset + last->compressed_page_size);
        const parquet::ColumnDescriptor *descriptor = file->metadata()->schema()->Column(index);
        auto stream = std::make_shared<arrow::io::BufferReader>(
            std::make_shared<arrow::Buffer>(pages.data(), static_cast<int64_t>(pages.size())));
        auto pager = parquet::PageReader::Open(
            stream, INT64_MAX, chunk.codec, parquet::ReaderProperties(memory_pool()), *descriptor);
        auto reader = parquet::ColumnReader::Make(descriptor, std::move(pager), memory_pool());
        decoder_of(reader)->take(first_row - first->first_row_index, rows, out);
    }
};

enum status parquet_reader_open(struct parquet_source source, struct parquet_reader **out,
                                struct error *err)
{
    parquet_reader *reader = *out = new (mem_zeroed(sizeof(parquet_reader))) parquet_reader;
    reader->source = source;
    return reader->failure.guard(ERR_CORRUPT, err, [&] {
        parquet::ReaderProperties properties(memory_pool());
        properties.enable_buffered_stream();
        properties.set_buffer_size(stream_buffer_bytes);
        reader->file = parquet::ParquetFileReader::Open(
            std::make_shared<source_file>(source, &reader->failure), properties);
        reader->footer = reader->file->metadata()->key_value_metadata();
    });
}

struct view parquet_footer_value(const struct parquet_reader *reader, const char *key)
{
    int found = reader->footer ? reader->footer->FindKey(key) : -1;
    if (found < 0)
        return {};
    return view_of(reader->footer->value(found).data(), reader->footer->value(found).size());
}

enum status parquet_read(struct parquet_reader *reader, int64_t first_row, int64_t rows,
                         struct columns *out, struct error *err)
{
    return reader->failure.guard(ERR_CORRUPT, err, [&] {
        auto metadata = reader->file->metadata();
        int group = 0;
        while (first_row >= metadata->RowGroup(group)->num_rows())
            first_row -= metadata->RowGroup(group++)->num_rows();
        if (group != reader->loaded_group)
            reader->load_group(group);
        prepare_columns(*metadata->schema(), out);
        for (int i = 0; i < metadata->num_columns(); i++)
            reader->read_column(i, first_row, rows, &out->items[i]);
    });
}

enum status parquet_read_next(struct parquet_reader *reader, const bool *wanted,
                              struct columns *out, size_t *rows, struct error *err)
{
    return reader->failure.guard(ERR_CORRUPT, err, [&] {
        prepare_columns(*reader->file->metadata()->schema(), out);
        *rows = static_cast<size_t>(reader->read_next(wanted, out));
    });
}

int64_t parquet_reader_rows(const struct parquet_reader *reader)
{
    return reader->file->metadata()->num_rows();
}

enum status parquet_reader_schema(struct parquet_reader *reader, json_t **out, struct error *err)
{
    OWNED(schema_free) schema found = {};
    schema_init(&found);
    return reader->failure.guard(ERR_CORRUPT, err, [&] {
        parquet_add_fields(*reader->file->metadata()->schema()->group_node(), found.root);
        *out = type_to_json(found.root);
    });
}

enum status parquet_reader_stats(struct parquet_reader *reader, struct arena *arena, int64_t *rows,
                                 struct column_stats_list *out, struct error *err)
{
    return reader->failure.guard(ERR_CORRUPT, err, [&] {
        auto metadata = reader->file->metadata();
        *rows = metadata->num_rows();
        out->count = 0;
        out->items = static_cast<column_stats *>(
            arena_alloc(arena, metadata->num_columns() * sizeof *out->items));
        for (int i = 0; i < metadata->num_columns(); i++) {
            const parquet::ColumnDescriptor *leaf = metadata->schema()->Column(i);
            if (leaf->max_repetition_level() == 0 && leaf->schema_node()->field_id() > 0)
                out->items[out->count++] = parquet_footer_stats(*metadata, i, arena);
        }
    });
}

void parquet_reader_free(struct parquet_reader **reader)
{
    if (*reader != nullptr)
        (*reader)->~parquet_reader();
    free(*reader);
    *reader = nullptr;
}
