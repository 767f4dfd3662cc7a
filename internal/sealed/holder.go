package sealed

// Holder is any type that embeds a Box[T]. It lets a package accept such a type
// without importing the package that defines it.
type Holder[T any] interface{ open() T }
