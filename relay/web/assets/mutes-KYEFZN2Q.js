import{a as o,b as r}from"./chunk-7YUNQNBD.js";import"./chunk-DB73QLPK.js";import"./chunk-5V5DZTNA.js";export{o as muteProject,r as spreadMutes};
