// Takes over a hook or a callback, given as an rvalue or a shared_ptr, with plain errors for anything else.
#pragma once

#include <concepts>
#include <memory>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "tenter/core/callback.hpp"
#include "tenter/core/hook.hpp"

namespace tenter::detail {

template <class T>
struct Pointee {
  using type = T;
};
template <class T>
struct Pointee<std::shared_ptr<T>> {
  using type = T;
};

/// The class of a piece, whether given by value or by shared_ptr.
template <class Given>
using PieceOf = typename Pointee<std::remove_cvref_t<Given>>::type;

template <class Given>
using BackendOf = typename PieceOf<Given>::BackendType;

template <class Given>
concept Piece = std::derived_from<PieceOf<Given>, HookBase<BackendOf<Given>>>;

/// In place of make_shared, which would compile a control block for every class of piece.
template <class Type>
std::shared_ptr<Type> share_new(Type* piece) {
  if constexpr (requires { piece->weak_from_this(); }) {
    return std::shared_ptr<Type>(piece);
  } else {
    return {std::shared_ptr<AnyHook>(static_cast<AnyHook*>(piece)), piece};
  }
}

/// Which of every step's events a piece needs. Where that is not certain, it gets them.
template <class B, class Type>
StepEvents step_events_of(const Type& piece) {
  constexpr bool ignores_runs = requires {
    requires std::same_as<decltype(&Type::before_run), decltype(&HookBase<B>::before_run)>;
    requires std::same_as<decltype(&Type::after_run), decltype(&HookBase<B>::after_run)>;
  };
  constexpr bool ignores_after_step = requires {
    requires std::same_as<decltype(&Type::after_step), decltype(&SessionRunHook<B>::after_step)>;
  };
  constexpr bool ignores_trigger_step = requires {
    requires std::same_as<decltype(&Type::trigger_step), decltype(&Callback<B>::trigger_step)>;
  };
  constexpr bool ignores_steps = std::derived_from<Type, SessionRunHook<B>> ? ignores_after_step : ignores_trigger_step;
  return typeid(piece) == typeid(Type) ? StepEvents{!ignores_runs, !ignores_steps} : StepEvents{};
}

template <class B, class Given>
std::shared_ptr<PieceOf<Given>> own(Given&& given) {
  using Type = PieceOf<Given>;
  static_assert(Piece<Given>, "this is neither a SessionRunHook nor a Callback: derive from one of them, publicly");
  static_assert(!Piece<Given> || std::derived_from<Type, HookBase<B>>,
                "this piece was made for another backend: write add<Piece>({...}) for a stock piece, and derive your "
                "own from SessionRunHook<B> or Callback<B>, where B is the session's backend");
  if constexpr (!std::is_same_v<std::remove_cvref_t<Given>, Type>) {
    if (!given) throw ValueError("a null pointer was given in place of a hook");
    return std::forward<Given>(given);
  } else {
    static_assert(!std::is_lvalue_reference_v<Given>,
                  "a session owns its hooks: pass std::move(hook) or a shared_ptr, and keep what add() returns");
    if (typeid(given) != typeid(Type)) {
      throw ValueError("moving a {} as a {} would slice it; pass a shared_ptr", type_name(typeid(given)),
                       type_name(typeid(Type)));
    }
    return share_new(new Type(std::forward<Given>(given)));
  }
}

}  // namespace tenter::detail
