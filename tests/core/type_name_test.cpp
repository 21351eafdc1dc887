#include "tenter/core/detail/type_name.hpp"

#include "support/catch.hpp"

namespace type_name_test {

using tenter::detail::plain_type_name;
using tenter::detail::type_name;

namespace {
template <class>
struct Hidden {};
}  // namespace

TEST_CASE("a class has the same name in the spelling of this compiler and of MSVC") {
  struct Local {};
  CHECK(type_name(typeid(Local)) == "Local");
  CHECK(type_name(typeid(Hidden<Hidden<Local>>)) == "Hidden");

  for (const char* spelling : {
           "class Mine",
           "struct Mine",
           "class tenter::Mine<class tenter::Graph>",
           "struct Mine<class tenter::Loop<class std::vector<float,class std::allocator<float> > > >",
           "struct `anonymous namespace'::Mine",
           "class `int __cdecl main(void)'::`2'::Mine",
           "struct `public: void __cdecl app::Job<int>::run(class app::Flags const & __ptr64) __ptr64'::`2'::Mine",
           "class Mine<class `int __cdecl main(void)'::`2'::<lambda_1> >",
           "class Outer<int>::Mine",
       }) {
    CHECK(plain_type_name(spelling) == "Mine");
  }
  CHECK(plain_type_name("class classifier") == "classifier");
  CHECK(plain_type_name("struct `int __cdecl main(void)'::`2'::<unnamed-type-hook>") == "unnamed");
}

}  // namespace type_name_test
