#include "format/parquet_adapter.hh"

extern "C" {
#include "base/hex.h"
#include "format/table_writer.h"
}

#include <arrow/api.h>
#include <arrow/c/bridge.h>
#include <arrow/extension/uuid.h>
#include <arrow/io/file.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/string.h>
#include <parquet/arrow/writer.h>

#include <unistd.h>

using arrow::ArrayData;
using arrow::DataType;
using std::shared_ptr;

struct table_writer {
    const field *root;
    shared_ptr<DataType> incoming;
    shared_ptr<DataType> outgoing;
    shared_ptr<parquet::WriterProperties> properties;
    int64_t row_group_bytes;
    shared_ptr<arrow::RecordBatch> batch;
    int64_t row_bytes; // the batch's mean

    shared_ptr<arrow::io::FileOutputStream> stream;
    std::unique_ptr<parquet::arrow::FileWriter> file;
    int64_t buffered_bytes;
    io_failure failure;
};

namespace
{

// A row group is the unit of both skipping and parallel reading.
constexpr int64_t row_group_rows = 122880;

void check(const arrow::Status &status)
{
    if (!status.ok())
        throw std::runtime_error(status.ToString());
}

template <typename T> T value_of(arrow::Result<T> &&result)
{
    check(result.status());
    return std::move(result).ValueUnsafe();
}

// A struct of the C data interface that Arrow can import without taking it from its owner.
template <typename T> T borrow(const T *owned)
{
    T copy = *owned;
    copy.release = [](T *self) { self->release = nullptr; };
    return copy;
}

shared_ptr<DataType> type_of(const field *field)
{
    arrow::FieldVector children;
    vec_each(child, &field->children)
        children.push_back(arrow::field(
            (*child)->name, type_of(*child), !(*child)->required,
            arrow::key_value_metadata({"PARQUET:field_id"}, {std::to_string((*child)->id)})));
    switch (field->type) {
    case TYPE_BOOLEAN:
        return arrow::boolean();
    case TYPE_INT:
        return arrow::int32();
    case TYPE_LONG:
        return arrow::int64();
    case TYPE_FLOAT:
        return arrow::float32();
    case TYPE_DOUBLE:
        return arrow::float64();
    case TYPE_DECIMAL:
        return arrow::decimal128(field->precision, field->scale);
    case TYPE_DATE:
        return arrow::date32();
    case TYPE_TIME:
        return arrow::time64(arrow::TimeUnit::MICRO);
    case TYPE_TIMESTAMP:
        return arrow::timestamp(arrow::TimeUnit::MICRO);
    case TYPE_TIMESTAMPTZ:
        return arrow::timestamp(arrow::TimeUnit::MICRO, "UTC");
    case TYPE_STRING:
        return arrow::utf8();
    case TYPE_UUID:
        return arrow::extension::uuid();
    case TYPE_FIXED:
        return arrow::fixed_size_binary(field->precision);
    case TYPE_BINARY:
        return arrow::binary();
    case TYPE_LIST:
        return arrow::list(children[0]);
    case TYPE_MAP:
        return std::make_shared<arrow::MapType>(children[0], children[1]);
    case TYPE_STRUCT:
        break;
    }
    return arrow::struct_(children);
}

[[noreturn]] void refuse(table_writer *writer, const field *field, const std::string &why)
{
    buf path = {};
    field_path(field, &path);
    error_set(&writer->failure.err, ERR_INVALID, "the column %s %s", buf_text(&path), why.c_str());
    buf_free(&path);
    throw std::invalid_argument(why);
}

shared_ptr<ArrayData> to_fixed(table_writer *writer, const field *field, const ArrayData &data)
{
    int size = field->type == TYPE_UUID ? static_cast<int>(sizeof(uuid)) : field->precision;
    auto bytes = data.Copy();
    bytes->type = arrow::binary();
    arrow::FixedSizeBinaryBuilder builder(arrow::fixed_size_binary(size), memory_pool());
    for (std::optional<std::string_view> item : arrow::BinaryArray(bytes)) {
        std::string_view value = item.value_or("");
        uuid id = {};
        if (field->type == TYPE_UUID && uuid_parse(view_of(value.data(), value.size()), &id))
            value = {reinterpret_cast<const char *>(id.bytes), sizeof id};
        if (item && std::cmp_not_equal(value.size(), size))
            refuse(writer, field,
                   "takes " + std::to_string(size) + " bytes, not " + std::to_string(value.size()));
        if (item)
            check(builder.Append(value));
        else
            check(builder.AppendNull());
    }
    return value_of(builder.Finish())->data();
}

// A required member of a struct is null where the struct is, which libparquet would refuse.
void require(table_writer *writer, const field *field, const ArrayData *holder, ArrayData *data)
{
    for (int64_t i = 0; data->GetNullCount() > 0 && i < data->length; i++)
        if (data->IsNull(i) && (holder == nullptr || holder->IsValid(i)))
            refuse(writer, field, "is required, and cannot be NULL");
    data->buffers[0] = nullptr;
    data->null_count = 0;
}

// The same values under the table's type, with its names, ids and required fields.
shared_ptr<ArrayData> conform(table_writer *writer, const field *field, const ArrayData &data,
                              const shared_ptr<DataType> &type)
{
    bool is_fixed = field->type == TYPE_UUID || field->type == TYPE_FIXED;
    if (is_fixed ? !arrow::is_binary_like(data.type->id()) : data.type->id() != type->id())
        refuse(writer, field, "cannot be written from " + data.type->ToString());
    auto result = is_fixed ? to_fixed(writer, field, data) : data.Copy();
    result->type = type;
    ArrayData *members = result.get();
    if (field->type == TYPE_MAP) {
        result->child_data[0] = data.child_data[0]->Copy();
        members = result->child_data[0].get();
        members->type = type->field(0)->type();
    }
    members->child_data.resize(field->children.count);
    for (size_t i = 0; i < field->children.count; i++) {
        const struct field *child = field->children.items[i];
        auto &values = members->child_data[i];
        values = conform(writer, child, *values, members->type->field(static_cast<int>(i))->type());
        if (child->required)
            require(writer, child, field->type == TYPE_STRUCT ? &data : nullptr, values.get());
    }
    return result;
}

} // namespace

enum status table_writer_new(const struct schema *schema, const struct ArrowSchema *batches,
                             struct table_writer_options options, struct table_writer **out,
                             struct error *err)
{
    table_writer *writer = *out = new table_writer{};
    return writer->failure.guard(ERR_INVALID, err, [&] {
        ArrowSchema borrowed = borrow(batches);
        writer->root = schema->root;
        writer->incoming = value_of(arrow::ImportType(&borrowed));
        writer->outgoing = type_of(schema->root);
        writer->row_group_bytes = options.row_group_bytes;
        std::string codec = arrow::internal::AsciiToLower(options.codec);
        writer->properties =
            parquet::WriterProperties::Builder()
                .memory_pool(memory_pool())
                ->compression(value_of(arrow::util::Codec::GetCompressionType(codec)))
                ->max_row_group_length(row_group_rows)
                ->enable_store_decimal_as_integer()
                ->build();
    });
}

void table_writer_free(struct table_writer *writer)
{
    delete writer;
}

enum status table_writer_load(struct table_writer *writer, const struct ArrowArray *batch,
                              struct error *err)
{
    return writer->failure.guard(ERR_INVALID, err, [&] {
        ArrowArray borrowed = borrow(batch);
        auto rows = value_of(arrow::ImportArray(&borrowed, writer->incoming));
        auto data = conform(writer, writer->root, *rows->data(), writer->outgoing);
        writer->batch = arrow::RecordBatch::Make(arrow::schema(writer->outgoing->fields()),
                                                 data->length, data->child_data);
        writer->row_bytes = 1 + arrow::util::TotalBufferSize(*data) / MAX(data->length, 1);
    });
}

enum status table_writer_start(struct table_writer *writer, int descriptor, struct error *err)
{
    return writer->failure.guard(ERR_IO, err, [&] {
        writer->stream = value_of(arrow::io::FileOutputStream::Open(dup(descriptor)));
        writer->file = value_of(
            parquet::arrow::FileWriter::Open(*arrow::schema(writer->outgoing->fields()),
                                             memory_pool(), writer->stream, writer->properties));
        writer->buffered_bytes = 0;
    });
}

enum status table_writer_append(struct table_writer *writer, int64_t first, int64_t count,
                                int64_t *file_bytes, struct error *err)
{
    return writer->failure.guard(ERR_IO, err, [&] {
        if (writer->buffered_bytes >= writer->row_group_bytes) {
            check(writer->file->NewBufferedRowGroup());
            writer->buffered_bytes = 0;
        }
        int64_t before = value_of(writer->stream->Tell());
        check(writer->file->WriteRecordBatch(*writer->batch->Slice(first, count)));
        *file_bytes = value_of(writer->stream->Tell());
        // The file grows only when a row group ends.
        writer->buffered_bytes =
            (*file_bytes > before ? 0 : writer->buffered_bytes) + count * writer->row_bytes;
    });
}

enum status table_writer_finish(struct table_writer *writer, struct error *err)
{
    return writer->failure.guard(ERR_IO, err, [&] {
        check(writer->file->Close());
        check(writer->stream->Close());
    });
}
