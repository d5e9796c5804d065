// A visitor for std::visit, made of lambdas. A missing alternative is a compile error.
#pragma once

namespace cordon {
inline namespace base {

template <typename... Lambdas>
struct Overloaded : Lambdas... {  // NOLINT(misc-multiple-inheritance)
  using Lambdas::operator()...;
};
template <typename... Lambdas>
Overloaded(Lambdas...) -> Overloaded<Lambdas...>;

}  // namespace base
}  // namespace cordon
