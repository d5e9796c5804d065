// Debian ships fmt only as a shared library, so the static programs compile its body here, once.
#include <fmt/format-inl.h>

template auto fmt::detail::dragonbox::to_decimal(float) noexcept -> decimal_fp<float>;
template auto fmt::detail::dragonbox::to_decimal(double) noexcept -> decimal_fp<double>;
#if FMT_VERSION < 100000
template void fmt::detail::vformat_to(buffer<char>&, string_view, format_args, locale_ref);
#elif FMT_VERSION < 110100
template void fmt::detail::vformat_to(buffer<char>&, string_view, vformat_args<>::type, locale_ref);
#endif
template auto fmt::detail::thousands_sep_impl(locale_ref) -> thousands_sep_result<char>;
template auto fmt::detail::decimal_point_impl(locale_ref) -> char;
