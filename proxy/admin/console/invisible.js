// Characters that a reader would not see, or that change how their neighbours look.

// Controls, formatting (direction overrides, joiners, tags), odd spaces, fillers, and what has no agreed shape.
const CLASSES = String.raw`[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800\ufffc\u{1d159}]`;

const PICTURE = String.raw`\p{Extended_Pictographic}`;
const JOINING_SCRIPTS = 'Arabic Syriac Devanagari Bengali Gurmukhi Gujarati Oriya Tamil Telugu Kannada Malayalam Sinhala';
const JOINING_LETTER = `[${JOINING_SCRIPTS.replace(/(\w+) ?/g, String.raw`\p{Script=$1}`)}]`;
const tags = (word) => [...word].map((letter) => String.fromCodePoint(0xe0000 + letter.charCodeAt(0))).join('');
const REGION_FLAG = `\u{1f3f4}(?:${['gbeng', 'gbsct', 'gbwls'].map(tags).join('|')})\u{e007f}`;

// Some of those are a part of ordinary writing, one at a time and in these places.
const ORDINARY = [
  String.raw`(?<=${PICTURE})[\ufe0e\ufe0f]`,
  String.raw`(?<=[0-9#*])\ufe0f(?=\u20e3)`,
  String.raw`(?<=${PICTURE}[\ufe0f\p{Emoji_Modifier}]?)\u200d(?=${PICTURE})`,
  String.raw`(?<=${JOINING_LETTER})[\u200c\u200d](?=${JOINING_LETTER})`,
  String.raw`(?<=(?=${REGION_FLAG})\u{1f3f4}[\u{e0061}-\u{e007a}]{0,5})[\u{e0061}-\u{e007f}]`,
].join('|');

/** Sources of regular expressions for one such character. Text of several lines may hold LF and tab. */
export const INVISIBLE_IN_LINE = `(?:(?! )(?=${CLASSES})(?!${ORDINARY})[^])`;
export const INVISIBLE_IN_BLOCK = String.raw`(?:(?![ \n\t])(?=${CLASSES})(?!${ORDINARY})[^])`;

export function codeOf(character) {
  return `U+${character.codePointAt(0).toString(16).toUpperCase().padStart(4, '0')}`;
}
