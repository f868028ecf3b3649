#include "format/parquet_adapter.hh"

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>
#include <parquet/page_index.h>

#include <array>
#include <bit>

namespace
{

constexpr int64_t step_values = 1024;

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
        ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer, arrow::AllocateBuffer(size));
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

struct row_range {
    int64_t skipped; // rows that the first page has before those that we want
    int64_t wanted;
};

void put_value(column *column, const parquet::ByteArray &value)
{
    column_put_bytes(column, view_of(value.ptr, value.len), false);
}

void put_value(column *column, double value)
{
    column->values.items[column->values.count++] = std::bit_cast<int64_t>(value);
}

template <typename Integer> void put_value(column *column, Integer value)
{
    column->values.items[column->values.count++] = value;
}

template <typename Reader> void decode(parquet::ColumnReader *source, row_range range, column *out)
{
    auto *reader = static_cast<Reader *>(source);
    std::array<int16_t, step_values> definitions{};
    std::array<int16_t, step_values> repetitions{};
    std::array<typename Reader::T, step_values> values{};
    int64_t row = -range.skipped - 1;
    while (row < range.wanted && reader->HasNext()) {
        int64_t value_count = 0;
        int64_t levels = reader->ReadBatch(step_values, definitions.data(), repetitions.data(),
                                           values.data(), &value_count);
        vec_reserve(&out->values, static_cast<size_t>(value_count));
        if (out->max_repetition == 0 && value_count == levels && row >= -1 &&
            row + levels < range.wanted) {
            for (int64_t i = 0; i < levels; i++)
                put_value(out, values[i]);
            row += levels;
            continue;
        }
        for (int64_t level = 0, value = 0; level < levels; level++) {
            row += repetitions[level] == 0;
            bool present = definitions[level] == out->max_definition;
            value += present;
            if (row < 0 || row >= range.wanted)
                continue;
            if (out->max_repetition > 0)
                column_put_level(out, repetitions[level], definitions[level]);
            else if (!present)
                column_put_null(out, row, definitions[level]);
            if (present)
                put_value(out, values[value - 1]);
        }
    }
    if (row + 1 < range.wanted)
        throw parquet::ParquetException("a column ends early");
}

void decode_any(parquet::ColumnReader *reader, row_range range, column *out)
{
    switch (reader->type()) {
    case parquet::Type::BOOLEAN:
        return decode<parquet::BoolReader>(reader, range, out);
    case parquet::Type::INT32:
        return decode<parquet::Int32Reader>(reader, range, out);
    case parquet::Type::INT64:
        return decode<parquet::Int64Reader>(reader, range, out);
    case parquet::Type::DOUBLE:
        return decode<parquet::DoubleReader>(reader, range, out);
    case parquet::Type::BYTE_ARRAY:
        return decode<parquet::ByteArrayReader>(reader, range, out);
    default:
        throw parquet::ParquetException("a column has a type that this version cannot read");
    }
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
        out->field_id = descriptor->schema_node()->field_id();
        out->holds_bytes = descriptor->physical_type() == parquet::Type::BYTE_ARRAY;
        out->max_definition = descriptor->max_definition_level();
        out->max_repetition = descriptor->max_repetition_level();
        decode_any(reader.get(), {first_row - first->first_row_index, rows}, out);
    }
};

enum status parquet_reader_open(struct parquet_source source, struct parquet_reader **out,
                                struct error *err)
{
    parquet_reader *reader = *out = new (mem_zeroed(sizeof(parquet_reader))) parquet_reader;
    reader->source = source;
    return reader->failure.guard(ERR_CORRUPT, err, [&] {
        reader->file = parquet::ParquetFileReader::Open(
            std::make_shared<source_file>(source, &reader->failure));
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
        while (out->count < reader->chunks.size())
            vec_push(out, column{});
        columns_clear(out);
        for (int i = 0; i < metadata->num_columns(); i++)
            reader->read_column(i, first_row, rows, &out->items[i]);
    });
}

void parquet_reader_free(struct parquet_reader **reader)
{
    if (*reader != nullptr)
        (*reader)->~parquet_reader();
    free(*reader);
    *reader = nullptr;
}
