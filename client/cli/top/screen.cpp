#include "client/cli/top/screen.hpp"

#include <unistd.h>

#include <clocale>
#include <map>

#include "proto/model/error.hpp"
#include "proto/model/text.hpp"
#include "proto/system/environment.hpp"

#define NCURSES_NOMACROS
#include <curses.h>

namespace gb::cli {
namespace {

constexpr short default_colour = -1;

struct Look {
  attr_t attributes = A_NORMAL;
  short colour = default_colour;
};

// In the order of Style, whose numbers are also those of the colour pairs.
constexpr std::array<Look, 9> looks{{{},
                                     {A_BOLD},
                                     {A_DIM},
                                     {A_REVERSE},
                                     {A_REVERSE | A_BOLD, COLOR_CYAN},
                                     {A_NORMAL, COLOR_GREEN},
                                     {A_NORMAL, COLOR_YELLOW},
                                     {A_NORMAL, COLOR_MAGENTA},
                                     {A_BOLD, COLOR_RED}}};
static_assert(looks.size() == static_cast<std::size_t>(Style::alarm) + 1);

[[noreturn]] void cannot_draw(const std::string& why) {
  throw Error(Cause::invalid, why + "; `gpubudget status` prints the same figures once");
}

}  // namespace

Screen::Screen() {
  if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) cannot_draw("top needs a terminal");
  (void)std::setlocale(LC_CTYPE, "");  // NOLINT(concurrency-mt-unsafe): there is one thread
  terminal_.reset(newterm(nullptr, stdout, stdin));
  if (!terminal_ || tigetstr("cup") == nullptr)
    cannot_draw("top cannot draw on a terminal of type " + quote(environment("TERM")));
  window_ = stdscr;
  cbreak();
  noecho();
  curs_set(0);
  keypad(window_, true);
  nodelay(window_, true);

  has_colour_ =
      environment("NO_COLOR").empty() && has_colors() && start_color() == OK && use_default_colors() == OK;
  for (std::size_t pair = 1; has_colour_ && pair < looks.size(); ++pair)
    init_pair(static_cast<short>(pair), looks.at(pair).colour, default_colour);
}

void Screen::End::operator()(SCREEN* terminal) const {
  endwin();
  delscreen(terminal);
}

Extent Screen::extent() const {
  return {static_cast<std::size_t>(getmaxx(window_)), static_cast<std::size_t>(getmaxy(window_))};
}

void Screen::show(const Lines& lines) const {
  werase(window_);
  for (int row = 0; const Line& line : lines) {
    wmove(window_, row++, 0);
    for (const Line::Span& span : line.spans()) {
      const auto pair = static_cast<short>(span.style);
      wattr_set(window_, looks.at(pair).attributes, has_colour_ ? pair : short{0}, nullptr);
      waddstr(window_, span.text.c_str());
    }
  }
  wrefresh(window_);
}

std::optional<Key> Screen::next_key() const {
  constexpr int control_l = '\f';
  static const std::map<int, Key> keys{{'q', Key::quit},
                                       {'Q', Key::quit},
                                       {'<', Key::sort_left},
                                       {KEY_LEFT, Key::sort_left},
                                       {'>', Key::sort_right},
                                       {'s', Key::sort_right},
                                       {KEY_RIGHT, Key::sort_right},
                                       {'r', Key::reverse},
                                       {'d', Key::next_device},
                                       {'\t', Key::next_device},
                                       {'k', Key::up},
                                       {KEY_UP, Key::up},
                                       {'j', Key::down},
                                       {KEY_DOWN, Key::down},
                                       {KEY_PPAGE, Key::page_up},
                                       {KEY_NPAGE, Key::page_down},
                                       {KEY_HOME, Key::home},
                                       {KEY_END, Key::end}};
  const int code = wgetch(window_);
  if (code == ERR) return std::nullopt;
  if (code == control_l) clearok(window_, true);
  return keys.contains(code) ? keys.at(code) : Key::other;
}

}  // namespace gb::cli
