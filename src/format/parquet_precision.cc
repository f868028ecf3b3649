#include "format/parquet_adapter.hh"

extern "C" {
#include "format/parquet_precision.h"
}

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <algorithm>
#include <vector>

namespace
{

constexpr int64_t BATCH_VALUES = 4096;

bool is_cut_to_micros(const parquet::ColumnDescriptor &column)
{
    constexpr auto nanos = parquet::LogicalType::TimeUnit::NANOS;
    const parquet::LogicalType *type = column.logical_type().get();
    if (const auto *time = dynamic_cast<const parquet::TimeLogicalType *>(type))
        return time->time_unit() == nanos;
    if (const auto *stamp = dynamic_cast<const parquet::TimestampLogicalType *>(type))
        return stamp->time_unit() == nanos && stamp->is_adjusted_to_utc();
    return column.physical_type() == parquet::Type::INT96;
}

bool has_nanos(int64_t value)
{
    return value % 1000 != 0;
}

// Its first 8 bytes are the nanoseconds of the day.
bool has_nanos(const parquet::Int96 &value)
{
    return (uint64_t{value.value[1]} << 32 | value.value[0]) % 1000 != 0;
}

template <typename Reader> bool chunk_has_nanos(parquet::ColumnReader &chunk)
{
    auto &reader = static_cast<Reader &>(chunk);
    std::vector<typename Reader::T> values(BATCH_VALUES);
    std::vector<int16_t> definitions(BATCH_VALUES);
    std::vector<int16_t> repetitions(BATCH_VALUES);
    int64_t count = 0;
    while (reader.ReadBatch(BATCH_VALUES, definitions.data(), repetitions.data(), values.data(),
                            &count) > 0)
        if (std::any_of(values.begin(), values.begin() + count,
                        [](const auto &value) { return has_nanos(value); }))
            return true;
    return false;
}

bool column_has_nanos(parquet::ParquetFileReader &file, int column)
{
    for (int group = 0; group < file.metadata()->num_row_groups(); group++) {
        auto chunk = file.RowGroup(group)->Column(column);
        if (chunk->type() == parquet::Type::INT96 ? chunk_has_nanos<parquet::Int96Reader>(*chunk)
                                                  : chunk_has_nanos<parquet::Int64Reader>(*chunk))
            return true;
    }
    return false;
}

enum status check_columns(parquet::ParquetFileReader &file, struct error *err)
{
    const parquet::SchemaDescriptor *schema = file.metadata()->schema();
    for (int i = 0; i < schema->num_columns(); i++) {
        const parquet::ColumnDescriptor &column = *schema->Column(i);
        if (column.logical_type()->is_decimal() && column.type_precision() > DECIMAL_DIGITS_MAX)
            return error_set(err, ERR_UNSUPPORTED,
                             "the column %s is a decimal of over 38 digits; save it as text",
                             column.path()->ToDotString().c_str());
        if (is_cut_to_micros(column) && column_has_nanos(file, i))
            return error_set(err, ERR_UNSUPPORTED,
                             "the column %s would lose its nanoseconds; round it to microseconds, "
                             "or save it as text",
                             column.path()->ToDotString().c_str());
    }
    return OK;
}

} // namespace

enum status parquet_check_precision(struct view file, struct error *err)
{
    enum status status = OK;
    TRY(io_failure().guard(ERR_INVALID, err, [&] {
        auto bytes = std::make_shared<arrow::Buffer>(file.data, static_cast<int64_t>(file.size));
        status = check_columns(
            *parquet::ParquetFileReader::Open(std::make_shared<arrow::io::BufferReader>(bytes),
                                              parquet::ReaderProperties(memory_pool())),
            err);
    }));
    return status;
}
