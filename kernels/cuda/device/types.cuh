// The short names of the dtypes, which open every kernel. The 16-bit floats are held as their bits, so that
// no kernel needs the toolkit's headers.

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f16 = u16;
using bf16 = u16;
using f32 = float;
using f64 = double;
